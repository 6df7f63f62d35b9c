"""Our real programs, compiled for an H100 and not run: `make test-cuda`."""

import re
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

from benchmarks.cuda import card, kernels, trainings
from repro import networks
from repro._core import devices, xla
from repro.errors import TooLargeError
from repro.kernels import Gaussian
from repro.networks._models import line

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("optimised")]
MANUAL = (Path(__file__).parents[1] / "docs/batches.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _nothing_is_loaded_for_a_card_that_is_not_there():
    jax.config.update("jax_enable_compilation_cache", False)


@pytest.mark.parametrize("case", trainings.CASES)
def test_a_figures_training_fits_the_card_and_repeats(case):
    training = trainings.planned(case)
    assert devices.is_cpu(), "the card must not stay in use for later tests"
    program = training.compiled(training.together)
    needed = xla.needed_bytes(program)
    assert needed <= card.ROOM
    if training.together < len(training.tasks.x):
        assert 0.5 <= training.together * training.estimate / needed <= 2
    assert needed <= 8 * training.together * training.estimate  # the margin of the quick count
    assert card.racing_scatters(program) == []
    if row := re.search(rf"^\| {re.escape(case)} \| .* \| (.*) \| (.*) \|$", MANUAL, re.M):
        assert 0.5 <= float(row[1]) * 1e9 / needed <= 2
        assert training.operations() == pytest.approx(float(row[2]) * 1e9, rel=0.25)


def test_a_small_card_takes_as_many_seeds_as_fit_by_the_compilers_account(monkeypatch):
    monkeypatch.setattr(card, "ROOM", 1e9)
    training = trainings.planned("haas.fig1_seeds")
    needed = xla.needed_bytes(training.compiled(training.together))
    assert 1 < training.together < 100
    assert card.ROOM / 4 < needed <= card.ROOM
    assert 0.5 <= training.together * training.estimate / needed <= 2


def test_a_run_is_refused_only_where_the_compiler_needs_more_than_is_free(monkeypatch):
    needed = xla.needed_bytes(trainings.planned("haas.networks").compiled(1))
    monkeypatch.setattr(card, "ROOM", 1.05 * needed)
    assert trainings.planned("haas.networks").together == 1
    monkeypatch.setattr(card, "ROOM", 0.95 * needed)
    with pytest.raises(TooLargeError, match=f"needs {needed / 1e9:.1f} GB"):
        trainings.planned("haas.networks")


@pytest.mark.parametrize("case", kernels.CASES)
def test_the_solvers_and_kernels_fit_the_card_in_tiles_that_are_worth_a_call(case):
    assert 2e7 < max(map(xla.needed_bytes, kernels.programs(case))) <= card.ROOM


def test_a_gram_matrix_of_four_thousand_points_is_one_tile():
    with card.planning():
        x = jax.ShapeDtypeStruct((4_000, 256), np.float32)
        program = jax.make_jaxpr(Gaussian())(x)
        assert "dynamic_update_slice" not in str(program)
        assert (
            " conditional(" not in card.compiled(Gaussian(), x.update(shape=(20_000, 16))).as_text()
        )


def test_the_line_repeats_under_a_users_own_jit_which_the_way_of_a_cpu_would_not(monkeypatch):
    network, x = networks.MirroredNetwork(10_000), np.zeros((100, 1), np.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), x)

    def races():
        with card.planning():
            gradient = jax.value_and_grad(lambda v, x: (network.apply(v, x) ** 2).sum())
            return card.racing_scatters(card.compiled(gradient, variables, x))

    assert not races()
    monkeypatch.setattr(line, "_in_one_order", line._in_cells)
    assert races()


def test_a_users_embedding_repeats_in_training(monkeypatch):
    network = nn.Sequential([nn.Embed(50, 8), partial(jax.numpy.mean, axis=1), nn.Dense(1)])
    tokens = np.arange(640).reshape(64, 10) % 50
    case = "lai.fig2, with a user's model"
    monkeypatch.setitem(
        trainings.CASES, case, lambda *_: networks.train_sgd(network, tokens, tokens[:, 0], 1, 0.1)
    )
    training = trainings.planned(case)
    assert not card.racing_scatters(training.compiled(1))
    monkeypatch.setattr(xla, "repeatable_options", dict)
    assert card.racing_scatters(training.compiled(1))
