"""`python -m repro`: list, run, plot, verify and sweep figures."""

from repro.runs._cli import commands

if __name__ == "__main__":
    commands()
