"""What the operating system provides: processes, and the means to end them."""
