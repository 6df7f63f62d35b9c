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
from repro.runs._experiment import Experiment


def main(name: _registry.Named) -> None:
    """The command line of one experiment: the options of a run, and a flag for each config field.

    Args:
        name: A figure such as "lai.fig1", or `__file__` for your own experiment.

    Example:
        >>> from repro.runs import main
        >>> if __name__ == "__main__":  # the last lines of an experiment's file
        ...     main(__file__)
    """
    with short_messages():
        run_with_flags(_registry.find(name), sys.argv[1:])


def run_with_flags(experiment: Experiment, words: list[str]) -> None:
    # The preset supplies the other flags' defaults, so it is read first.
    early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    early.add_argument("--preset", nargs="?")
    presets = experiment.presets
    config = presets.get(early.parse_known_args(words)[0].preset, presets["laptop"])
    flags = dataclasses.make_dataclass(
        "Flags", [("run", Options, Options()), ("figure", type(config), config)]
    )
    parsed: argparse.Namespace = tyro.cli(
        flags,
        prog=f"python -m repro{'.' if experiment.is_ours else ' run '}{experiment.label}",
        description=experiment.module.__doc__,
        args=each_flag_once(words),
        config=FLAGS,
    )
    prepare_jax(parsed.run.device)
    run_one(experiment, parsed.run, vars(parsed.figure))
