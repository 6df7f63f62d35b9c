"""One training loop, the methods that it runs, and what it leaves behind."""
