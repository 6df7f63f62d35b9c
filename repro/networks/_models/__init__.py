"""The Flax modules, one to a file."""
