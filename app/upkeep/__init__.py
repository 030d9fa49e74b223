"""Looking after stored data: backups, checks, corrections and forgetting."""
