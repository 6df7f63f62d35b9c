"""The two-layer network of both papers."""

import math
from collections.abc import Callable
from typing import Literal, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from repro._core import checks, memory, precision
from repro._core.scalings import Scaling, ScalingName, scaling_of
from repro._core.types import PyTree
from repro.activations import SpikyRelu
from repro.errors import InputError
from repro.kernels import Kernel
from repro.networks._models import blocks, line
from repro.networks._models.base import (
    StartsAtZero,
    is_elementwise,
    is_relu,
    ntk_of,
    require_elementwise,
)
from repro.networks._models.feature_learning import no_limit
from repro.networks._plan import plan

# The bias's gradient is a sum over rows. Over few, XLA on a CPU is far faster at it as a product.
_FEW_ROWS = 32
_ACTIVATIONS_FOR_THE_LINE = 2**13  # fewer take less time than the line's many short passes


def _mirrored(std: float | Array, sign: int) -> Callable[..., Array]:
    """Normal entries for half the neurons (the last axis), and `sign` times them for the rest."""

    def initialise(key: Array, shape: tuple[int, ...]) -> Array:
        # Drawn in float32 always, so that a seed gives the same network in either precision.
        half = std * jax.random.normal(key, (math.prod(shape) // 2,), jnp.float32)
        half = half.reshape(*shape[:-1], -1)
        return jnp.concatenate([half, sign * half], axis=-1).astype(jnp.result_type(float))

    return initialise


def _floats(x: ArrayLike) -> Array:
    if not isinstance(x, jax.Array):
        checks.castable("x", x)
    array = jnp.asarray(x)
    return array.astype(precision.widened(jnp.result_type(array, float)))


class MirroredNetwork(StartsAtZero):
    """f(x) = √(2/m) Σ a_r σ(w_r·x + b_r) + b, from (n, d) to (n, outputs).

    The second half of the neurons starts as the first with −a, so f starts at 0. a and w start
    as N(0,1), and b as 0. With ReLU and d = 1, n points cost O(m log n + n) in place of O(mn).
    Otherwise a wide layer and its gradient go in blocks, and never hold all n × m activations.

    Args:
        width: The number m of neurons in both halves together.
        outputs: The number of outputs.
        activation: The function σ.
        scaling: With "lai", b_r starts as N(0,1). With "haas", it starts as 0 and w·x is multiplied
            by √(2/d). "plain" has √(1/m) and no biases, as `repro.activations` assumes.
            "mean_field" is "lai" with f divided by √m, so that it learns features at any width. Its
            weights are stored divided by √m, which gives them the learning rate that they need.

    Example:
        >>> from repro.networks import MirroredNetwork
        >>> MirroredNetwork(1_000).limit_ntk()
        ReluNTK(depth=1, bias=1.0)
    """

    width: int
    outputs: int = 1
    activation: Callable[[Array], Array] = jax.nn.relu
    scaling: ScalingName | Literal["mean_field"] = "lai"

    def __post_init__(self) -> None:
        if checks.count("width", self.width, minimum=2) % 2:
            raise InputError(
                f"width counts both mirrored halves and must be even; got {self.width}."
            )
        checks.count("outputs", self.outputs)
        if not callable(self.activation):
            raise InputError(f"activation must be a JAX function; got {self.activation!r}.")
        checks.choice("scaling", self.scaling, [*get_args(ScalingName), "mean_field"])
        super().__post_init__()

    @property
    def _unit(self) -> float:
        """What a stored weight is multiplied by."""
        return self.width**0.5 if self.scaling == "mean_field" else 1.0

    @nn.nowrap
    def _scaling(self, dimension: int) -> Scaling:
        if self.scaling == "mean_field":
            return Scaling(2.0, self._unit, self._unit, hidden_bias_std=1 / self._unit)
        return scaling_of(self.scaling, dimension)

    @nn.compact
    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n outputs"]:
        x = _floats(x)
        scaling, m = self._scaling(x.shape[-1]), self.width
        own = {
            "w": self.param("w", _mirrored(1 / self._unit, 1), (x.shape[-1], m)),
            "b_hidden": self.param("b_hidden", _mirrored(scaling.hidden_bias_std, 1), (m,)),
            "a": self.param("a", _mirrored(1 / self._unit, -1), (self.outputs, m)),
            "b": self.param("b", lambda _: jnp.zeros(self.outputs)),
        }
        are_many = len(x) >= plan().rows_for_the_line and len(x) * m >= _ACTIVATIONS_FOR_THE_LINE
        if self._is_on_the_line(x) and (are_many or blocks.pays(len(x), m)):
            summed = line.layer(own["a"], *self._lines(own), x[:, 0])
        elif (
            self._is_plain
            and x.ndim == 2
            and blocks.pays(len(x), m)
            and is_elementwise(self.activation)
        ):
            inputs = jnp.c_[scaling.input_gain * x, jnp.full(len(x), scaling.bias, x.dtype)]
            weights = jnp.concatenate([own["w"], own["b_hidden"][None]])
            summed = blocks.layer(self.activation, inputs, weights, own["a"])
        else:
            z = self.preactivations({"params": own}, x)
            summed = jnp.matmul(self.activation(z), own["a"].T, precision="highest")
        return (scaling.output_variance / m) ** 0.5 * summed + scaling.bias / self._unit * own["b"][
            None
        ]

    @property
    def _is_plain(self) -> bool:
        return type(self).preactivations is MirroredNetwork.preactivations

    @nn.nowrap
    def _is_on_the_line(self, x: Array) -> bool:
        return is_relu(self.activation) and self._is_plain and x.shape[1:] == (1,)

    @nn.nowrap
    def _lines(self, own: PyTree) -> tuple[Array, Array]:
        """The slope and offset of each pre-activation, for d = 1."""
        scaling = self._scaling(1)
        return scaling.input_gain * own["w"][0], scaling.bias * own["b_hidden"]

    @nn.nowrap
    def preactivations(self, params: PyTree, x: ArrayLike) -> Float[Array, "n width"]:
        """What each hidden neuron hands to the activation."""
        own, x = params["params"], _floats(x)
        scaling = self._scaling(x.shape[-1])
        bias = scaling.bias * own["b_hidden"][None]
        if x.ndim == 2 and 1 < len(x) <= _FEW_ROWS:
            bias = jnp.matmul(jnp.ones((len(x), 1), bias.dtype), bias, precision="highest")
        return jnp.matmul(scaling.input_gain * x, own["w"], precision="highest") + bias

    @nn.nowrap
    def empirical_ntk(self, params: PyTree, x1: ArrayLike, x2: ArrayLike) -> Array:
        """⟨∇f(x), ∇f(x')⟩, the tangent kernel at these parameters.

        Args:
            params: The variables, as `init` returns them.
            x1: Points (n1, d).
            x2: Points (n2, d).

        Returns:
            An array (n1, n2), or (n1, n2, outputs, outputs) for several outputs.
        """
        require_elementwise(self.activation)
        x1, x2, a = _floats(x1), _floats(x2), params["params"]["a"]
        scaling = self._scaling(x1.shape[-1])
        gain, k = scaling.output_variance / self.width, self.outputs
        is_quick = self._is_on_the_line(x1) and k == 1
        elements = 6 * k**2 * len(x1) * len(x2) + (not is_quick) * (3 + k) * self.width * (
            len(x1) + len(x2)
        )
        what, remedy = f"A kernel of {len(x1):,} × {len(x2):,} points", "Evaluate it in blocks."
        memory.require(what, a.dtype.itemsize * elements, remedy)
        with jax.default_matmul_precision("highest"):
            if is_quick:
                values, slopes = line.products(
                    a[0], *self._lines(params["params"]), x1[:, 0], x2[:, 0]
                )
            else:
                (values1, slopes1), (values2, slopes2) = (
                    jax.jvp(self.activation, (z,), (jnp.ones_like(z),))
                    for z in (self.preactivations(params, x) for x in (x1, x2))
                )
                weighted = slopes1[:, None] * a[None], slopes2[:, None] * a[None]
                values, slopes = values1 @ values2.T, jnp.einsum("ikr,jlr->ijkl", *weighted)
            inputs = gain * (scaling.input_gain**2 * x1 @ x2.T + scaling.bias**2)
        outer = (gain * values + (scaling.bias / self._unit) ** 2)[..., None, None] * jnp.eye(
            self.outputs
        )[None, None]
        kernel = outer + inputs[..., None, None] * slopes
        return kernel[..., 0, 0] if self.outputs == 1 else kernel

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows."""
        if self.scaling == "mean_field":
            raise no_limit(self.scaling)
        return ntk_of(self.activation, self.scaling, 1)

    @nn.nowrap
    def signal_and_spikes(self, params: PyTree, x: ArrayLike) -> tuple[Array, Array]:
        """What the ReLU and the sine of `spiky_relu` add to f. The output bias is signal."""
        if not isinstance(self.activation, SpikyRelu):
            raise InputError("Only a network with activation spiky_relu() has signal and spikes.")
        unbiased = {"params": {**params["params"], "b": 0 * params["params"]["b"]}}
        with jax.default_matmul_precision("highest"):
            signal = self.clone(activation=jax.nn.relu).apply(params, x)
            spikes = self.clone(activation=self.activation.spike).apply(unbiased, x)
        return signal, spikes  # type: ignore[return-value]
