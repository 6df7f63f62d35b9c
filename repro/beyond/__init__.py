"""Figures of our own, which carry on where the two papers stop."""
