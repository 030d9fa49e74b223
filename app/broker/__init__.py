"""Tidemill's Celery app, how it sends batches, and the embedded broker."""
