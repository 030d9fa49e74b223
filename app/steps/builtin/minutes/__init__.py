"""The steps that turn a recording into minutes."""
