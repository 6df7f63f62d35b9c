"""`python -m repro.lai.fig1` and its like."""

import argparse
import dataclasses
import sys

import tyro

from repro.runs import _registry
from repro.runs._cli.common import (
    FLAGS,
    Options,
    each_flag_once,
    prepare_jax,
    run_one,
    short_messages,
)


def main(name: str) -> None:
    """The command line of one figure: the options of a run, and a flag for each config field.

    Args:
        name: The figure, such as "lai.fig1".

    Example:
        >>> if __name__ == "__main__":  # the last lines of a figure's file
        ...     main("lai.fig1")
    """
    with short_messages():
        # The preset supplies the other flags' defaults, so it is read first.
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--preset", nargs="?")
        figure = _registry.module(name)
        config = figure.PRESETS.get(early.parse_known_args()[0].preset, figure.PRESETS["laptop"])
        flags = dataclasses.make_dataclass(
            "Flags", [("run", Options, Options()), ("figure", type(config), config)]
        )
        parsed: argparse.Namespace = tyro.cli(
            flags,
            prog=f"python -m repro.{name}",
            description=figure.__doc__,
            args=each_flag_once(sys.argv[1:]),
            config=FLAGS,
        )
        prepare_jax(parsed.run.device)
        run_one(name, parsed.run, vars(parsed.figure))
