"""The five stages of a batch, in order: identify, prepare, dedupe, infer, store."""
