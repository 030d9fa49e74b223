"""What the step `reread` sends to a document model, and what it believes of the answer."""
