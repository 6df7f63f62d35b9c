"""The two-layer network of both papers."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from repro import _checks, _public
from repro._scalings import ScalingName, scaling_of
from repro.activations._sine import SpikyRelu
from repro.errors import InputError
from repro.kernels._base import Kernel
from repro.kernels._relu import ReluNTK
from repro.kernels._series import ActivationNTK
from repro.kernels._sine import SpikyReluNTK

# The bias's gradient is a sum over rows. Over few, XLA on a CPU is far faster at it as a product.
_FEW_ROWS = 32


def _mirrored(std: float, sign: int) -> Callable[..., Array]:
    """Normal entries for half the neurons (the last axis), and `sign` times them for the rest."""

    def initialise(key: Array, shape: tuple[int, ...]) -> Array:
        # Drawn in float32 always, so that a seed gives the same network in either precision.
        half = std * jax.random.normal(key, (*shape[:-1], shape[-1] // 2), jnp.float32)
        return jnp.concatenate([half, sign * half], axis=-1).astype(jnp.result_type(float))

    return initialise


@jax.custom_jvp
def _shared_gradient(z: Array) -> Array:
    """z. Its gradient is computed once; XLA would redo it for each parameter that it feeds."""
    return z


_shared_gradient.defjvps(lambda move, *_: jax.lax.optimization_barrier(move))


class MirroredNetwork(nn.Module):
    """f(x) = √(2/m) Σ a_r σ(w_r·x + b_r) + b, from (n, d) to (n, outputs).

    The `width` m counts both halves. The second starts as the first with −a, so f starts at 0.
    a and w start as N(0,1) and b as 0. `scaling` sets the rest:

    - "lai": b_r ~ N(0,1).
    - "haas": b_r = 0 at the start, and w·x is multiplied by √(2/d).
    - "plain": √(1/m) and no biases, as `repro.activations` assumes.
    """

    width: int
    outputs: int = 1
    activation: Callable[[Array], Array] = jax.nn.relu
    scaling: ScalingName = "lai"

    def __post_init__(self) -> None:
        if _checks.count("width", self.width, minimum=2) % 2:
            raise InputError(
                f"width counts both mirrored halves and must be even; got {self.width}."
            )
        _checks.count("outputs", self.outputs)
        if not callable(self.activation):
            raise InputError(f"activation must be a JAX function; got {self.activation!r}.")
        scaling_of(self.scaling, 1)
        super().__post_init__()

    def __reduce__(self) -> tuple:
        # Only the settings, so that a stored network does not depend on Flax's internals.
        activation = _public.storable(self.activation)
        return type(self), (self.width, self.outputs, activation, self.scaling)

    @nn.compact
    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n outputs"]:
        scaling, m = scaling_of(self.scaling, x.shape[-1]), self.width
        own = {
            "w": self.param("w", _mirrored(1, 1), (x.shape[-1], m)),
            "b_hidden": self.param("b_hidden", _mirrored(scaling.hidden_bias_std, 1), (m,)),
            "a": self.param("a", _mirrored(1, -1), (self.outputs, m)),
            "b": self.param("b", lambda _: jnp.zeros(self.outputs)),
        }
        hidden = self.activation(_shared_gradient(self.preactivations({"params": own}, x)))
        summed = (scaling.output_variance / m) ** 0.5 * (hidden @ own["a"].T)
        return summed + scaling.bias * own["b"][None]

    @nn.nowrap
    def preactivations(self, params: Any, x: ArrayLike) -> Float[Array, "n width"]:
        """What each hidden neuron hands to the activation."""
        own, x = params["params"], jnp.asarray(x)
        scaling = scaling_of(self.scaling, x.shape[-1])
        bias = scaling.bias * own["b_hidden"][None]
        if x.ndim == 2 and 1 < len(x) <= _FEW_ROWS:
            bias = jnp.ones((len(x), 1), bias.dtype) @ bias
        return scaling.input_gain * x @ own["w"] + bias

    @nn.nowrap
    def empirical_ntk(self, params: Any, x1: ArrayLike, x2: ArrayLike) -> Array:
        """⟨∇f(x), ∇f(x')⟩ at these parameters: (n1, n2), or (n1, n2, outputs, outputs)."""
        x1, x2, a = jnp.asarray(x1), jnp.asarray(x2), params["params"]["a"]
        scaling = scaling_of(self.scaling, x1.shape[-1])
        (values1, slopes1), (values2, slopes2) = (
            jax.jvp(self.activation, (z,), (jnp.ones_like(z),))
            for z in (self.preactivations(params, x) for x in (x1, x2))
        )
        gain = scaling.output_variance / self.width
        with jax.default_matmul_precision("highest"):
            outer = gain * values1 @ values2.T + scaling.bias**2
            inputs = gain * (scaling.input_gain**2 * x1 @ x2.T + scaling.bias**2)
            inner = jnp.einsum(
                "ikr,jlr->ijkl", slopes1[:, None] * a[None], slopes2[:, None] * a[None]
            )
        kernel = jnp.tensordot(outer, jnp.eye(self.outputs), 0) + inputs[..., None, None] * inner
        return kernel[..., 0, 0] if self.outputs == 1 else kernel

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows."""
        if _public.storable(self.activation) == ("jax.nn", "relu"):
            return ReluNTK() if self.scaling == "lai" else SpikyReluNTK(1.0, 0.0, self.scaling)
        if isinstance(self.activation, SpikyRelu):
            return SpikyReluNTK(self.activation.gamma, self.activation.rho, self.scaling)
        return ActivationNTK(self.activation, self.scaling)

    @nn.nowrap
    def signal_and_spikes(self, params: Any, x: ArrayLike) -> tuple[Array, Array]:
        """What the ReLU and the sine of `spiky_relu` add to f. The output bias is signal."""
        if not isinstance(self.activation, SpikyRelu):
            raise InputError("Only a network with activation spiky_relu() has signal and spikes.")
        unbiased = {"params": {**params["params"], "b": 0 * params["params"]["b"]}}
        signal: Any = self.clone(activation=jax.nn.relu).apply(params, x)
        spikes: Any = self.clone(activation=self.activation.spike).apply(unbiased, x)
        return signal, spikes
