"""Zip, tar and compressed files, and mailboxes."""
