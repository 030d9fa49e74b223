"""Rules about text that need no model: names, printed values and schemas."""
