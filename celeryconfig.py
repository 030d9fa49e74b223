"""An operator's overrides of Celery's settings, read when CELERY_CONFIG_MODULE=celeryconfig.

The defaults are in app/broker/celery_app.py. Leave prefetching, acknowledgement and the start method alone.
"""

# Record tasks for Flower from the start, not just from when it connects.
worker_send_task_events = True
task_send_sent_event = True

# Replace a pool process that has grown past 8 GiB, between two tasks. The unit is KiB.
worker_max_memory_per_child = 8 * 1024 * 1024
