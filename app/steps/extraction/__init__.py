"""What `extract` and `entities` know about text: names, printed values and schemas."""
