"""Reading and writing the tables, with a module for each subject."""
