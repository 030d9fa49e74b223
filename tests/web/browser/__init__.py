"""A package, so that the browser closes after its last test. Its event loop would stop any other."""
