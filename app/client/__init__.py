"""The Python client, for a home on this machine (`local`) or for a server (`remote`)."""
