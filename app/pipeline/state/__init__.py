"""What the pipeline writes as items end: jobs' counts, sources' records, and watches."""
