"""What the stages run a step with: its context, its scratch data, model calls and reuse."""
