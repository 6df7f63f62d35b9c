"""`python -m repro`: list, run, plot, verify and sweep figures."""

from repro import runs

if __name__ == "__main__":
    runs._commands()
