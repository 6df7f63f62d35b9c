"""Running one figure, and what it leaves on disk: results, checkpoints and the gallery."""
