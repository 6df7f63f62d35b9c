"""A new solver, integrator, model and figure are each one new file, and nothing else changes."""

import shutil
from pathlib import Path

import pytest

import repro

NEW_FILES = {
    "regression/_solvers/toy.py": """
import numpy as np
from repro.regression._fit import Expansion
from repro.regression._solvers._interface import Solver

class OnePoint(Solver):
    def refusal(self, problem, filters):
        return None if problem.rows == 1 else "takes one point"

    def cost(self, problem, filters):
        return 0

    def solve(self, problem, filters, budget):
        gains = np.array([g(problem.kernel(problem.x)[0]) for g in filters])
        return Expansion(problem, (gains * problem.y)[None])

SOLVER = OnePoint()
""",
    "networks/_training/heun.py": """
import jax.numpy as jnp
from repro.networks._training.integrator import first_point

class Heun:
    def init(self, gradient_at, position):
        return first_point(gradient_at, position)

    def step(self, gradient_at, point, curvature, room):
        length = jnp.minimum(1 / curvature, room)
        ahead = gradient_at(point.position - length * point.gradient)
        position = point.position - length * (point.gradient + ahead) / 2
        return point._replace(position=position, gradient=gradient_at(position)), length
""",
    "networks/_models/slope.py": """
import flax.linen as nn

class Line(nn.Module):
    @nn.compact
    def __call__(self, x):
        return self.param("slope", nn.initializers.zeros, ()) * x[:, 0]
""",
    "networks/_adapters/numbers.py": """
from repro.networks._adapters import functions

def adapted(network):
    if isinstance(network, float):  # a library whose networks are slopes
        return functions.adapted((lambda key, x: network, lambda slope, x: slope * x))
""",
    "lai/toy.py": """
'''A network that is linear in its parameters follows its kernel.'''
from repro import kernels, networks, regression, runs
from repro.networks._models.slope import Line
from repro.networks._training.heun import Heun

class Config(runs.Config):
    pass

PRESETS = dict.fromkeys(["paper", "laptop", "smoke"], Config())

def compute(config):
    fit = regression.gradient_flow(kernels.DotProduct([0, 1]), [1.0], [1.0], 1.0)
    history = networks.train_flow(Line(), [1.0], [1.0], 1.0, integrator=Heun())
    other = 1 - (2 * networks.train_flow(0.0, [1.0], [1.0], 1.0).loss[-1]) ** 0.5
    assert (fit.solver, regression.ridge(kernels.Gaussian(), [0, 1], [0, 1], 1).solver) == (
        "toy", "dense"
    )
    return runs.Result(config, {"values": [fit([1.0])[0], history([1.0])[0, 0], other]})

def plot(result):
    return runs.panels(1, 1)[0]

def claims(result):
    return [runs.claim("All are 1 − 1/e", "", "", result["values"], runs.expect.near(0.632, 1e-3))]
""",
}


@pytest.mark.slow
def test_five_new_files_make_a_figure(python, tmp_path):
    shutil.copytree(Path(repro.__file__).parent, tmp_path / "repro")
    for name, text in NEW_FILES.items():
        with (tmp_path / "repro" / name).open("x", encoding="utf-8") as file:
            file.write(text)
    done = python("-m", "repro", "run", "lai.toy", env={"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"})
    assert done.returncode == 0, done.stderr
    assert "| holds |" in done.stdout
    assert (tmp_path / "figures/lai/toy.png").exists()
