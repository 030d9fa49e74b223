"""Generative models: which there are, which one serves a task, and how it is called."""
