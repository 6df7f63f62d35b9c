"""Haas, Holzmüller, von Luxburg and Steinwart, Mind the spikes (NeurIPS 2023)."""
