"""The spike head: benign overfitting for a network that learns features.

At infinite width it is the auxiliary variable of Hu, Li and Yu (arXiv 1905.11368). The finite head
is made of the sines of Haas et al.
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro._core import checks, precision
from repro._core.sine import sine_of_turns
from repro._core.types import PyTree
from repro._core.warn import warn
from repro.errors import InputError
from repro.kernels import Gaussian, Kernel, SpikySmooth
from repro.networks._limit.kernel import limit_of
from repro.networks._model import Model
from repro.networks._models.sites import _Sites, site_of
from repro.networks._models.wrapper import Wrapper, Wrapping, under
from repro.networks._pair import NO_OPTIONS, Keys, Options, Pair, Variables

_FINEST_GAMMA = 1e-30  # stands for γ → 0 in a kernel
_STREAM_OF_SINES = 3_303_678_395  # as linen derives the key of a module's second variable
_OWN_OPTIONS = "parts", "index"


def _passed_on(options: Options) -> Options:
    return {name: value for name, value in options.items() if name not in _OWN_OPTIONS}


def _as_network(variables: Variables) -> Variables:
    return {kind: {"network": values} for kind, values in variables.items()}


@dataclass(frozen=True)
class Spiking(Wrapping):
    rho: float
    sites: _Sites | None
    width: int | None
    gamma: float

    @property
    def looks_up_inputs(self) -> bool:  # type: ignore[override]
        return self.sites is not None or self.inner.looks_up_inputs

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        variables, options = super().init(keys, x, held, _passed_on(options)), _passed_on(options)
        if "head" in variables["params"]:
            return variables
        own = self.inside(variables)
        signal = jax.eval_shape(lambda: self.inner.apply(own, x, keys, True, options)[0])
        spikes = {"rho": jnp.asarray(self.rho, float)}
        size = self.sites.count() if self.sites else self.width
        if self.sites:
            spikes["sites"] = jnp.asarray(self.sites.array())
        else:
            key = jax.random.fold_in(keys["params"], np.uint32(_STREAM_OF_SINES))
            spikes["weights"] = jax.random.normal(key, (x[0].size, size), jnp.float32)  # type: ignore[arg-type]
        variables["params"]["head"] = jnp.zeros((size, signal.size // len(x)))
        return variables | {"spikes": variables.get("spikes", {}) | spikes}

    def around(self, own: Variables) -> Variables:
        return _as_network(own)

    def holding(self, held: Variables) -> Variables | None:
        """The head's shape comes from a call, so only a bound module has all its variables."""
        return held if "spikes" in held else None

    def inside(self, variables: Variables) -> Variables:
        return under("network", variables)

    def _head(self, head: Array, spikes: Variables, x: Array, index: Array | None) -> Array:
        if self.sites and index is None:
            place, found = site_of(jnp.asarray(x, jnp.float32), spikes["sites"])
            return jnp.where(found[:, None], jnp.asarray(head)[place], 0)
        if (
            self.sites and index is not None
        ):  # a row that does not exist gives NaN, as in an embedding
            return jnp.take(
                head, jnp.take(self.sites.numbers(), index, mode="fill"), 0, mode="fill"
            )  # type: ignore[arg-type]
        if index is not None:
            raise InputError("A head of sines goes by x alone. Give Spiked points= to use index=.")
        rows, width = jax.lax.collapse(jnp.asarray(x), 1), len(head)
        turns = (
            (2 / self.gamma) ** 0.5
            / (2 * np.pi)
            * jnp.matmul(rows, spikes["weights"], precision="highest")
        )
        sines = (2 / width) ** 0.5 * sine_of_turns(turns + jnp.arange(width)[None] / width)
        return jnp.matmul(sines, head, precision="highest")

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        signal, state = self.inner.apply(
            self.inside(variables), x, keys, training, _passed_on(options)
        )
        values = self._head(
            variables["params"]["head"], variables["spikes"], x, options.get("index")
        )
        spikes = jnp.sqrt(variables["spikes"]["rho"]) * values.reshape(signal.shape)
        changed = {kind: variables[kind] | own for kind, own in _as_network(state).items()}
        return jnp.stack([signal, spikes]) if options.get("parts") else signal + spikes, changed

    def check_training_rows(self, sets: np.ndarray, variables: Variables | None) -> None:
        """Rows that are not among the points would have no spike."""
        super().check_training_rows(sets, variables)
        if not self.sites:
            return
        table = variables["spikes"]["sites"] if variables else self.sites.array()
        distinct = sets if sets.strides[0] else sets[:1]
        found = np.array([site_of(x.astype(np.float32), table)[1] for x in distinct])
        if not found.all():
            message = (
                f"{(~found).sum():,} of {found.size:,} training rows are not among the points of "
                "Spiked, and so have no spike. Give it points=x, for the very x that you train on."
            )
            if not found.any():
                raise InputError(message)
            warn(message)


class Spiked(Wrapper):
    """f = module(x) + √ρ·head(x), where the head is linear in frozen features with a narrow kernel.

    Trained together, the head takes up the noise in the labels and the module learns the signal,
    much as under a ridge ρ. Give either `points` or `width`. The head starts at 0.

    An example is recognised by its values. If your own loop augments the examples, tell the module
    their rows in `points` with `apply(variables, x, index=rows)`.

    Args:
        module: Any network that the trainers take.
        rho: The spike's height ρ. It should be near the module's own tangent kernel K(x, x), and
            too large a one underfits.
        points: The training inputs. The head then has infinite width and γ → 0: it is one
            coefficient for each of these points, and 0 at every other input.
        width: The number of frozen sines √(2/width)·sin(√(2/γ)·w·x + b) of a finite head. It
            should be several times the number of training points.
        gamma: The finite head has the kernel exp(−r²/γ). √γ should be well below the distance
            between training points.
        groups: A name for each of the points. Those with one name, such as the augmented copies of
            an example, share one spike.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import Spiked, train_flow
        >>> x, y = [0.0, 1.0, 2.0], [0.0, 3.0, 0.0]  # no straight line fits these
        >>> history = train_flow(Spiked(nn.Dense(1), rho=1.0, points=x), x, y, t=[100.0])
        >>> abs(history(x)).round(2).ravel()
        array([0., 3., 0.])
    """

    rho: float = 1.0
    points: ArrayLike | _Sites | None = None
    width: int | None = None
    gamma: float = 1 / 5000
    groups: ArrayLike | None = None

    def __post_init__(self) -> None:
        self.rho = checks.one_number("rho", checks.positive("rho", self.rho, or_zero=True))
        self.gamma = checks.one_number("gamma", checks.positive("gamma", self.gamma))
        if (self.points is None) == (self.width is None):
            raise InputError(
                "Give Spiked either points=x, the training inputs, for a head of infinite width, "
                "or width=, the number of sines of a finite one."
            )
        if self.width is not None:
            checks.count("width", self.width)
            if self.groups is not None:
                raise InputError("Only the head of points= can share spikes. Leave out groups.")
        elif not isinstance(self.points, _Sites):
            self.points, self.groups = _Sites.of(self.points, self.groups), None  # type: ignore[arg-type]
        super().__post_init__()

    @nn.compact
    def __call__(  # type: ignore[override]
        self,
        x: Array,
        parts: bool = False,
        index: Array | None = None,
        *,
        training: bool = True,
        **options: object,
    ) -> Array:
        own = ({"parts": True} if parts else {}) | ({} if index is None else {"index": index})
        return self._call(x, training, own | options)

    @nn.nowrap
    def _wrapping(self, inner: Pair) -> Wrapping:
        sites = self.points if isinstance(self.points, _Sites) else None
        return Spiking(inner, self.rho, sites, self.width, self.gamma)

    @nn.nowrap
    def placed(
        self, variables: PyTree, x: np.ndarray, rho: float, groups: ArrayLike | None = None
    ) -> PyTree:
        """The variables for other points, as many, and another ρ. No new code is compiled."""
        sites = _Sites.of(x, groups).array()
        return variables | {"spikes": {"sites": sites, "rho": np.float32(rho)}}

    @nn.nowrap
    def signal_and_spikes(self, params: PyTree, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """What the module and the head add to f, in evaluation mode, for these variables."""
        dtype = params["params"]["head"].dtype.name
        with precision.training(dtype):
            examples = checks.examples("x", x)
            model = Model.of(self, examples.shape[1:])
            inputs = jnp.asarray(model.inputs(examples))
            signal, spikes = np.asarray(self.apply(params, inputs, training=False, parts=True))
        model.require_finite("x", signal)
        return signal, spikes

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The module's limit plus ρ times the head's kernel."""
        spike = Gaussian(_FINEST_GAMMA if self.width is None else self.gamma)
        return SpikySmooth(limit_of(self.module), spike, self.rho)
