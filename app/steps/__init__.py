"""The interface of a step, in `base`, and how steps are found, versioned and put in order."""
