"""The loop from a submitted job to stored results, as plain functions.

`intake` gives each source an item. `plan` says what an item needs next, and `needs` joins that to results.
`dispatch` forms batches of what is missing, and `runner` takes each through the `stages` under its lease.
The last stage plans again, until the item ends. `sweeper` and `retries` mend what a crash leaves.
"""
