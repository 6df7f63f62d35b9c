import pickle
import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from repro import activations, kernels, networks
from repro._core import precision
from repro.networks._model import Model
from repro.networks._plan import Plan
from repro.networks._training import loop, rkc
from repro.networks._training.flow import Flow
from repro.networks._training.integrator import first_point
from repro.networks._training.sgd import SGD
from repro.networks._training.task import Task

WORK = """
import pickle, sys
import jax, numpy as np
from repro._core import devices
from repro import networks, runs
from repro.data import _cifar
_cifar._RECORDS_PER_FILE = 20
jax.config.update("jax_disable_most_optimizations", True)
if jax.device_count() > 1:  # two runs on each device, vmapped, as on an accelerator
    devices._plan = lambda count, size: (2 * jax.device_count(), 1)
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


@pytest.mark.slow
def test_four_devices_give_the_results_of_one(python, write_cifar, tmp_path):
    folder, outcomes = write_cifar(20)[0], []
    for count in (1, 4):
        setting = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}
        done = python("-c", WORK, folder, count, env=setting)
        assert done.returncode == 0, done.stderr
        outcomes.append(pickle.loads((tmp_path / str(count)).read_bytes()))
    (one, alone), (four, sharded) = outcomes
    assert (one, four) == (1, 4)
    for name in alone:
        assert_allclose(sharded[name], alone[name], rtol=1e-3, err_msg=name)


def training_step(name):
    network, shape = networks.MirroredNetwork(16, activation=activations.spiky_relu()), (2,)
    if name == "alexnet":
        network, shape = networks.AlexNet(4), (32, 32, 3)
    if name == "line":  # its points are compared with the kinks, and its probe is searched
        network, shape, name = networks.MirroredNetwork(2**12), (1,), "RKC"
    flow = hasattr(networks, name)
    method = Flow(getattr(networks, name)()) if flow else SGD(optax.sgd(0.1, 0.9), 3)
    model, plan = Model.of(network, shape), loop.Schedule(jnp.arange(3.0), 0.1, 0.0)
    task = Task(jnp.ones((4, *shape)), jnp.ones((4, model.sizes.outputs)), jnp.ones((40, *shape)))
    setup, start = loop.Setup(model, "squared", method), jax.eval_shape(model.initial, 0)
    run = jax.eval_shape(partial(loop.begin, setup), (jnp.uint32(0), start, task), plan)
    return partial(loop.advance, setup), (run, plan)


@pytest.mark.parametrize("name", ["sgd", "RKC", "Euler", "alexnet", "line"])
@pytest.mark.slow
def test_training_lowers_for_cuda_and_tpu_without_float64_or_callbacks(x64, name):
    with precision.training():  # as the trainers do, whatever the caller has set
        step, arguments = training_step(name)
        leaves, tree = jax.tree.flatten(arguments)
        flat = jax.jit(lambda *leaves: jax.tree.leaves(step(*jax.tree.unflatten(tree, leaves))))
        for platform in ("cuda", "tpu"):
            text = jax.export.export(flat, platforms=[platform])(*leaves).mlir_module()
            assert "f32" in text
            assert "f64>" not in text  # complex128 is complex<f64>
            assert not re.search(r"@\w*callback|stablehlo\.(send|outfeed)", text)
            assert "HIGHEST" in text


def test_rkc_takes_the_same_steps_in_the_loops_of_fixed_length_that_a_gpu_gets(monkeypatch):
    rates, rooms = jnp.geomspace(1e-6, 1, 9), jnp.geomspace(1, 2e4, 25)

    def stepped():
        def step(room):
            gradient = partial(jnp.multiply, rates)
            start = first_point(gradient, jnp.ones(9))
            return networks.RKC(1e3).step(gradient, start, jnp.ones(()), room)[0]

        return jax.jit(jax.vmap(step))(rooms), str(jax.make_jaxpr(step)(rooms[0]))

    monkeypatch.setattr(rkc, "plan", Plan)
    plain, program = stepped()
    assert "length=8" not in program
    monkeypatch.setattr(rkc, "plan", lambda: Plan(unrolled_stages=8))
    blocked, program = stepped()
    assert "length=8" in program
    assert {0, 1, 7} <= set(np.asarray(plain.gradients - 1) % 8)
    assert (plain.position[:, -1] != 1).all()
    assert_allclose(blocked.position, plain.position, atol=1e-5)


def test_float64_work_moves_to_the_host_of_a_tpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with precision.float64():
        assert jax.config.jax_default_device.platform == "cpu"
        assert jnp.ones(1).dtype == np.float64


def test_the_solver_on_the_line_needs_no_host_beside_a_gpu(monkeypatch):
    def absent(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", absent)
    with precision.float64(host=True):
        assert jnp.ones(1).dtype == np.float64


def public_programs():
    spiky = networks.MirroredNetwork(4, 2, activations.spiky_relu())
    mlp, key = networks.MLP(4), jax.random.key(0)
    every_kernel = (
        kernels.Matern() * kernels.DotProduct([1, 1]) + kernels.ReluNTK(2) + kernels.SpikyReluNTK()
    )
    return {
        "kernels": every_kernel + kernels.ActivationNTK(jnp.tanh, "plain"),
        "parts": lambda x: spiky.signal_and_spikes(spiky.init(key, x), x)[1],
        "own kernel": lambda x: spiky.empirical_ntk(spiky.init(key, x), x, x),
        "any kernel": lambda x: networks.empirical_ntk(mlp, mlp.init(key, x), x),
        "tangent": lambda x: networks.TangentKernel(mlp, mlp.init(key, x))(x),
        "head": lambda x: networks.Spiked(networks.ResNet(4), width=4).init_with_output(key, x)[0],
        "convolutions": lambda x: networks.ConvNet(2).init_with_output(key, x.reshape(3, 4, 5, 1))[
            0
        ],
        "alexnet": lambda x: networks.AlexNet(2).init_with_output(
            key, jnp.resize(x, (1, 32, 32, 3))
        )[0],
    }


@pytest.mark.parametrize("name", public_programs())
@pytest.mark.slow
def test_no_product_of_a_public_function_or_its_gradient_escapes_full_precision(name, monkeypatch):
    monkeypatch.setattr("repro.networks._tangent.features.plan", Plan)  # that of an accelerator
    program = jax.jit(jax.value_and_grad(lambda x: public_programs()[name](x).sum()))
    text = program.trace(np.ones((3, 20), np.float32)).lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products
    assert [line for line in products if line.count("HIGHEST") < 2] == []
