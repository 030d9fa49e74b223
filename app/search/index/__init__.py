"""The upkeep of the indexes, and the vector index: FAISS snapshots and the results stored since."""
