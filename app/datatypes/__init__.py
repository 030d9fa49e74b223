"""The plain data that passes between steps, the pipeline, the store and clients."""
