import pickle
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from repro import _precision, activations, networks
from repro.networks import _flow_loop, _sgd, _task
from repro.networks._classifier import Classifier

WORK = """
import pickle, sys
import jax, numpy as np
from repro import _batch, networks, runs
from repro.data import _cifar
_cifar._RECORDS_PER_FILE = 20
jax.config.update("jax_disable_most_optimizations", True)
if jax.device_count() > 1:  # two runs on each device, vmapped, as on an accelerator
    _batch._plan = lambda count, size: (2 * jax.device_count(), 1)
rng = np.random.default_rng(0)
x, y, seeds = rng.normal(size=(9, 6, 2)), rng.normal(size=(9, 6)), list(range(9))
network = networks.MirroredNetwork(32, activation=jax.numpy.tanh)
found = {
    "sgd": [run.loss for run in networks.train_sgd(network, x, y, 5, 0.05, seed=seeds)],
    "flow": [run.loss for run in networks.train_flow(network, x, y, [1, 5], seed=seeds)],
    **runs.run("lai.fig4", "smoke", data=sys.argv[1], corruptions=(0.3,), batch_size=14),
}
pickle.dump((jax.device_count(), found), open(sys.argv[2], "wb"))
"""


def test_four_devices_give_the_results_of_one(python, write_cifar, tmp_path):
    folder, outcomes = write_cifar(20)[0], []
    for count in (1, 4):
        devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}
        done = python("-c", WORK, folder, count, env=devices)
        assert done.returncode == 0, done.stderr
        outcomes.append(pickle.loads((tmp_path / str(count)).read_bytes()))
    (one, alone), (four, sharded) = outcomes
    assert (one, four) == (1, 4)
    for name in alone:
        assert_allclose(sharded[name], alone[name], rtol=1e-3, err_msg=name)


def training_step(name):
    network = networks.MirroredNetwork(16, activation=activations.spiky_relu())
    task = _task.Task(jnp.ones((4, 2)), jnp.ones((4, 1)), jnp.ones((3, 2)))
    start = jax.eval_shape(network.init, jax.random.key(0), task.x)
    if name == "sgd":
        setup, epochs = _sgd._Setup(network, "squared", optax.sgd(0.1), 3), jnp.arange(3)
        run = jax.eval_shape(partial(_sgd._begin, setup), (jnp.uint32(0), start, task), epochs)
        return partial(_sgd._advance, setup), (run, epochs, 0, 2)
    if name == "alexnet":
        model = Classifier(networks.AlexNet(4), optax.sgd(0.1, 0.9))
        images = jnp.ones((4, 32, 32, 3), jnp.uint8)
        state = jax.eval_shape(model.start, 0, images)
        return partial(model.step, size=4), (state, images, jnp.arange(4), jnp.arange(4))
    setup = _flow_loop.Setup(network, "squared", getattr(networks, name)(), False)
    plan = _flow_loop.Plan(jnp.arange(3.0), 0.0, 0.0, 1.0)
    run = jax.eval_shape(partial(_flow_loop._begin, setup), (start, task), plan)
    return partial(_flow_loop._advance, setup), (run, plan)


@pytest.mark.parametrize("name", ["sgd", "RKC", "Euler", "alexnet"])
def test_training_lowers_for_cuda_and_tpu_without_float64_or_callbacks(x64, name):
    with _precision.training():  # as the trainers do, whatever the caller has set
        step, arguments = training_step(name)
        leaves, tree = jax.tree.flatten(arguments)
        flat = jax.jit(lambda *leaves: jax.tree.leaves(step(*jax.tree.unflatten(tree, leaves))))
        for platform in ("cuda", "tpu"):
            text = jax.export.export(flat, platforms=[platform])(*leaves).mlir_module()
            assert "f32" in text
            assert "f64>" not in text  # complex128 is complex<f64>
            assert not re.search(r"@\w*callback|stablehlo\.(send|outfeed)", text)
            assert "HIGHEST" in text


def test_float64_work_moves_to_the_host_of_a_tpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with _precision.float64():
        assert jax.config.jax_default_device.platform == "cpu"
        assert jnp.ones(1).dtype == np.float64
