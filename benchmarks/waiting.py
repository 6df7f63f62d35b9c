"""Where users wait: a wide network's gradient, the default fit, and the first call."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np

from benchmarks import accuracy, solvers
from benchmarks.measure import Row, Work
from repro import activations, estimators, networks

_POINTS, _GAMMA = 1_024, 0.002
_FIRST_FIT = """
import numpy as np
from {} import {} as Model
X = np.random.default_rng(0).normal(size=(300, 5))
Model({}).fit(X, np.sin(X.sum(1))).predict(X[:50])
"""


def _gradient(peer: str, is_spiky: bool, d: int, outputs: int, width: int) -> Work:
    """It brings the gradient in the first outer weights to the host."""
    activation = activations.spiky_relu(_GAMMA) if is_spiky else jax.nn.relu
    network, rng = (
        networks.MirroredNetwork(width + width % 2, outputs, activation),
        np.random.default_rng(0),
    )
    x, y = (rng.normal(0, k**-0.5, (_POINTS, k)).astype(np.float32) for k in (d, outputs))
    start = network.init(jax.random.key(0), x[:1])
    if peer:
        from benchmarks import torch_baseline

        given = jax.device_get(start["params"]), x, y, _GAMMA * is_spiky
        return torch_baseline.gradient(*given, compiled=peer == "torch.compile")
    gradient = jax.jit(jax.grad(lambda v, x, y: ((network.apply(v, x) - y) ** 2).mean()))
    given = jax.device_put((start, x, y))
    return lambda: np.asarray(gradient(*given)["params"]["a"][:, :1_000])


def _steps(together: bool, width: int) -> Work:
    """Ten full steps for each of two seeds, with ReLU in d = 3. It gives their losses."""
    x = np.random.default_rng(0).normal(0, 3**-0.5, (_POINTS, 3))
    network = networks.MirroredNetwork(width + width % 2)
    train = partial(networks.train_sgd, network, x, x[:, 0], [10], 0.1, batch_size=_POINTS)
    batches = [[0, 1]] if together else [[0], [1]]
    return lambda: [run.loss for seeds in batches for run in train(seed=seeds)]


def _fit(name: str, kind: str, is_chosen: bool, n: int) -> Work:
    """It gives the test RMSE. The fixed fit has the ridge 1, or the time that matches it."""
    if name == "kin40k":
        x, y, new, truth = accuracy.split(Path(os.environ["UCI_DATA"]), name, 0)
    else:
        x, y, new = solvers._data(n, 8)
        truth = np.sin(2 * np.pi * new.mean(1))
    make = estimators.KernelRidgeRegressor if kind == "alpha" else estimators.KernelFlowRegressor
    model = make() if is_chosen else make(**{kind: 1.0 if kind == "alpha" else float(n)})
    return lambda: np.mean((model.fit(x[:n], y[:n]).predict(new) - truth) ** 2) ** 0.5


def _first_fit(theirs: bool, _: int) -> Work:
    ours = "repro.estimators", "KernelRidgeRegressor", ""
    code = _FIRST_FIT.format(
        *(("sklearn.kernel_ridge", "KernelRidge", "kernel='rbf'") if theirs else ours)
    )
    return lambda: subprocess.run([sys.executable, "-c", code], check=True).returncode


def _default_fits(name: str, n: int) -> list[Row]:
    return [
        Row(
            f"Choosing {kind} and fitting, {name}",
            n,
            partial(_fit, name, kind, True),
            f"a fixed {kind}",
            partial(_fit, name, kind, False),
        )
        for kind in ("alpha", "t")
    ]


ROWS = {
    "gradient": [
        Row(
            f"Gradient, {'spiky' if spiky else 'ReLU'}, d = {d}, outputs = {k}",
            131_072,
            ours,
            peer,
            partial(_gradient, peer, spiky, d, k),
        )
        for spiky, d, k in ((False, 5, 1), (True, 5, 1), (False, 50, 8))
        for ours in [partial(_gradient, "", spiky, d, k)]  # one object, which is measured once
        for peer in ("PyTorch", "torch.compile")
    ],
    "seeds": [
        Row(
            "Ten steps of two wide runs",
            131_072,
            partial(_steps, True),
            "one run after the other",
            partial(_steps, False),
        ),
    ],
    "default": _default_fits("d = 8", 4_000),
    "first": [
        Row(
            "The first fit of a process, with its imports",
            300,
            partial(_first_fit, False),
            "scikit-learn",
            partial(_first_fit, True),
        ),
    ],
    "kin40k": _default_fits("kin40k", 36_000),
}
