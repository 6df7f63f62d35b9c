"""Speed and memory beside peers: `python -m benchmarks`. docs/benchmarks.md has the method."""
