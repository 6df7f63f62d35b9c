"""Short name for `repro.lai.fig3`."""

from repro import runs
from repro.lai.fig3 import PRESETS, Config, claims, compute, plot

__all__ = ["PRESETS", "Config", "claims", "compute", "plot"]

if __name__ == "__main__":
    runs.main("lai.fig3")
