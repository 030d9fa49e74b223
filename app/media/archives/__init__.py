"""Zip, 7z, tar and compressed files, and mailboxes."""
