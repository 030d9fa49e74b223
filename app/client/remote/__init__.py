"""The client for a server's URL. It gives the same types as the one for a home."""

from tidemill.client.remote.client import Remote
from tidemill.client.remote.job import RemoteJob

__all__ = ["Remote", "RemoteJob"]
