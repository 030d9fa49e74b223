"""The Python client: `local` for a home on this machine, `remote` for a server, and their `interface`."""
