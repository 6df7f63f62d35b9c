"""Names the folders of checkpoints and of a sweep's runs after their config.

A field of our figures is part of the key only where it is not at its default, so adding one orphans
nothing, and a changed default needs a migration. Format 1 hashed every field, and the fields that
it had stay in the key at any value. Users edit their defaults, so their keys have every field.
"""

import dataclasses
import hashlib
import json
from collections.abc import Collection
from pathlib import Path

from repro.runs._config import Config
from repro.runs._experiment import Experiment

_FIELDS_OF_FORMAT_1 = {
    "lai.fig1": "points noise widths network_draws until_loss max_time gamma sizes draws",
    "lai.fig2": "width loss_fraction max_time",
    "lai.fig3": "corruptions width train_size test_size draws max_time",
    "lai.fig4": (
        "corruptions train_size test_size channels batch_size learning_rate momentum decay "
        "label_tolerance extra_epochs max_epochs data_note data"
    ),
    "lai.convergence": "widths points noise draws max_time",
    "lai.rates": (
        "sizes draws noise time_factor width stopped_network_limit overfitted_network_limit "
        "path_sizes settling_sizes"
    ),
    "lai.spectrum": "designs grid_size eigenvalues comparison_size",
    "haas.fig1": (
        "points noise laplace_bandwidth smooth_bandwidth spike_bandwidth rho width gamma "
        "learning_rate epochs test_size"
    ),
    "haas.fig1_seeds": (
        "points noise laplace_bandwidth smooth_bandwidth spike_bandwidth rho width gamma "
        "learning_rate epochs test_size draws"
    ),
    "haas.fig2": "smooth_bandwidth rho gamma reach",
    "haas.fig3": "gammas coefficient_gammas",
    "haas.fig3_nngp": "gammas coefficient_gammas",
    "haas.activations": "spiky_smooth_gammas spike_gammas rho smooth_gamma random_draws",
    "haas.bandwidths": "points large small sizes noise draws",
    "haas.consistency": "dimensions sizes line_sizes noise draws test_size",
    "haas.decomposition": (
        "points noise laplace_bandwidth smooth_bandwidth spike_bandwidth rho width gamma "
        "learning_rate epochs test_size"
    ),
    "haas.double_descent": "train_size test_size dimension noise most_features draws",
    "haas.heatmaps": "gammas rhos smooth_bandwidth train_size test_size noise_variance",
    "haas.neurons": (
        "points noise laplace_bandwidth smooth_bandwidth spike_bandwidth rho width gamma "
        "learning_rate epochs test_size"
    ),
    "haas.sine_fit": "gammas smooth_gamma",
}


def _digest(config: Config, always: Collection[str], with_local: bool) -> str:
    stored, fields = config.stored(), dataclasses.fields(config)
    names = [f.name for f in fields if f.name in always or getattr(config, f.name) != f.default]
    local = [str(getattr(config, name)) for name in names if with_local and name not in stored]
    text = json.dumps([{k: v for k, v in stored.items() if k in names}, local], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def folder(
    parent: Path,
    experiment: Experiment,
    config: Config,
    *,
    prefix: str = "",
    with_local: bool = False,
) -> Path:
    """The folder in `parent` for this config."""
    whole = parent / (prefix + _digest(config, vars(config), with_local))
    if not experiment.is_ours or whole.exists():  # format 1 may have stored a figure added by hand
        return whole
    always = ["seed", *_FIELDS_OF_FORMAT_1.get(experiment.name, "").split()]
    return parent / (prefix + _digest(config, always, with_local))
