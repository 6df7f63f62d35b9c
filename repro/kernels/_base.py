"""What all kernels share: checks, dtype, and composition by + and *."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from repro._core import checks, memory, precision
from repro._core.pytree import Pytree, is_traced, static
from repro.errors import InputError
from repro.kernels import _markov
from repro.kernels._matrix import gram
from repro.kernels._tiles import Gram, Points, _evaluated, _Stages

Scalar: TypeAlias = float | Array  # a number, or a traced one

_ANY_NUMBER = 2**40
# What a kernel may declare of its structure, for the solvers. Each is true of one `evaluate`.
_DECLARATIONS = ("markov_terms", "signal_and_spikes", "stretched", "_stages", "_at_the_start")


class Kernel(Pytree):
    """A positive semi-definite kernel: immutable, a pytree, and composable by + and *.

    For a kernel of your own, subclass this, list its parameters as annotated fields, and
    write `evaluate` in `jax.numpy`. Fields of the types int, bool and str stay Python's values.

    Example:
        >>> from repro.kernels import Kernel
        >>> class Quadratic(Kernel):
        ...     offset: float = 1.0
        ...     def evaluate(self, x1, x2):
        ...         return (x1 @ x2.T + self.offset) ** 2
        >>> (2 * Quadratic())([[1.0]], [[2.0]])
        array([[18.]])
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()

        def inherited_over(name: str) -> int:
            return next(steps for steps, base in enumerate(cls.__mro__) if name in vars(base))

        for name in _DECLARATIONS:
            if inherited_over("evaluate") < inherited_over(name):
                setattr(cls, name, getattr(Kernel, name))

    def markov_terms(self) -> _markov.Terms:
        """The kernel on the line as a sum of Markov processes, if it is one."""
        return None

    def signal_and_spikes(self) -> "tuple[Kernel, Kernel] | None":
        """The smooth and the spiky summand, if the kernel has them."""
        return None

    def stretched(self, lengths: float | np.ndarray) -> "Kernel":
        """k(x/lengths, x'/lengths)."""
        return Stretched(self, lengths)

    def _parts(self) -> "list[Kernel]":
        fields = jax.tree.leaves(vars(self), is_leaf=lambda part: isinstance(part, Kernel))
        return [part for part in fields if isinstance(part, Kernel)]

    def has_units(self) -> bool:
        """Whether its settings are tied to the units of x, as a given bandwidth is."""
        is_given = getattr(self, "bandwidth", None) is not None
        return is_given or any(part.has_units() for part in self._parts())

    def with_length(self, length: float) -> "Kernel":
        """The kernel in which every unset bandwidth is that of this length."""
        return self._with_parts(lambda part: part.with_length(length))

    def _with_parts(self, changed: "Callable[[Kernel], Kernel]") -> "Kernel":
        def own(part: object) -> object:
            return changed(part) if isinstance(part, Kernel) else part

        return jax.tree.map(
            own, self, is_leaf=lambda part: part is not self and isinstance(part, Kernel)
        )

    def length_scales(self) -> list[float]:
        """Distances over which the kernel falls off, which a quadrature should resolve."""
        return [width for part in self._parts() for width in part.length_scales()]

    def takes_images(self) -> bool:
        """Whether `evaluate` takes examples of any shape. Other kernels get them flattened."""
        return any(part.takes_images() for part in self._parts())

    def takes_codes(self, shape: tuple[int, ...]) -> bool:
        """Whether examples of this shape are tokens to it, which must not be rescaled."""
        return any(part.takes_codes(shape) for part in self._parts())

    def _require_suitable(self, x: np.ndarray) -> None:
        """Refuse examples at which it is not defined."""
        for part in self._parts():
            part._require_suitable(x)

    def most_rows(self, shape: tuple[int, ...]) -> int:
        """How many examples of this shape `evaluate` may be given on each side, for its memory."""
        return min([_ANY_NUMBER, *(part.most_rows(shape) for part in self._parts())])

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        """About how many elements one more example costs. Costly tiles are not padded."""
        return sum(part.work_per_row(shape) for part in self._parts())

    def _stages(self, shape: tuple[int, ...]) -> _Stages | None:
        """`evaluate` in two stages, if the first is worth keeping."""
        return None

    def _rounded(self, wanted: bool) -> "Kernel":
        """The kernel in which each float32 network computes in float32, or none does."""
        return self._with_parts(lambda part: part._rounded(wanted))

    def _at_the_start(self) -> "Kernel":
        """The covariance of the random function from which a network with this NTK starts."""
        return self._with_parts(lambda part: part._at_the_start())

    def _has_rounding(self) -> bool:
        return getattr(self, "_is_rounded", False) or any(map(Kernel._has_rounding, self._parts()))

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        """The Gram matrix (n1, n2) of checked inputs (n1, d) and (n2, d).

        A subclass that overrides this is solved as a general kernel, whatever its parent is.
        """
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(x1, x2).")

    def __call__(self, x1: ArrayLike, x2: ArrayLike | None = None) -> Gram:
        """The Gram matrix K(x1, x2).

        Args:
            x1: Points (n1, d), or images (n1, …) for the kernel of a network that takes them.
            x2: Points (n2, d). Without them the matrix is K(x1, x1), which takes half the work.

        Returns:
            An array (n1, n2) in the points' dtype. It is NumPy's for NumPy's float64 or for lists.
        """
        points = (x1,) if x2 is None or x2 is x1 else (x1, x2)
        for name, x in zip(("x1", "x2"), points, strict=False):
            if not is_traced(x):
                checks.finite(name, x)
        first, second = np.shape(x1), np.shape(points[-1])
        has_rows = len(first) == 2 or (len(first) > 2 and self.takes_images())
        if not has_rows or first[1:] != second[1:] or 0 in first[1:]:
            raise InputError(
                f"A kernel takes shapes (n1, d) and (n2, d); got {first} and {second}. "
                "Points on the line are x[:, None], and flattened images x.reshape(len(x), -1)."
            )
        for x in points:
            if not is_traced((self, x)):
                self._require_suitable(np.asarray(x))
        if first[0] * second[0] > 10**7:
            what = f"A {first[0]:,} × {second[0]:,} Gram matrix"
            jax.devices()  # starts JAX's threads, which count against a limit on the address space
            # XLA's matrix, and a second one while it is filled or handed to NumPy.
            memory.require(what, 2 * 8 * first[0] * second[0], "Evaluate it in blocks.")
        return precision.follow_dtype(gram, self, *points)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __mul__(self, other: "Kernel | Scalar") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else Scaled(self, other)

    __rmul__ = __mul__
    __array_ufunc__ = None  # a NumPy number on the left defers to __rmul__


def _require_kernel(name: str, value: object) -> None:
    if not isinstance(value, Kernel):
        raise InputError(
            f"{name} must be a kernel of repro.kernels, such as ReluNTK() or Laplace(1.0); "
            f"got {value!r}."
        )


class Sum(Kernel):
    left: Kernel
    right: Kernel

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return _evaluated(self.left, x1, x2) + _evaluated(self.right, x1, x2)

    def markov_terms(self) -> _markov.Terms:
        return _markov.added(self.left.markov_terms(), self.right.markov_terms())


class Product(Kernel):
    left: Kernel
    right: Kernel

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return _evaluated(self.left, x1, x2) * _evaluated(self.right, x1, x2)


class Scaled(Kernel):
    kernel: Kernel
    scale: Scalar

    def __post_init__(self) -> None:
        self._require_positive("scale", or_zero=True)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.scale * _evaluated(self.kernel, x1, x2)

    def markov_terms(self) -> _markov.Terms:
        return _markov.scaled(self.kernel.markov_terms(), float(self.scale))


def per_feature(name: str, values: Scalar | np.ndarray, x: Points) -> Array:
    """One number, or one for each feature of x, as a row."""
    if np.ndim(values) and len(values) != x.shape[1]:  # type: ignore[arg-type]
        raise InputError(
            f"{name} has {np.size(values)} bandwidths, and the points have {x.shape[1]} features. "
            "Give one bandwidth, or one for each feature."
        )
    return jnp.reshape(values, (1, -1))


class Stretched(Kernel):
    """kernel(x/bandwidth, x'/bandwidth), for a kernel that has no bandwidth of its own."""

    kernel: Kernel
    bandwidth: Scalar | np.ndarray

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        lengths = per_feature("The kernel", self.bandwidth, x1)
        return _evaluated(self.kernel, x1 / lengths, x2 / lengths)

    def _require_suitable(self, x: np.ndarray) -> None:
        if np.size(self.bandwidth) in (1, x.shape[-1]):
            self.kernel._require_suitable(x / np.asarray(self.bandwidth))

    def markov_terms(self) -> _markov.Terms:
        if np.size(self.bandwidth) > 1:
            return None
        return _markov.stretched(self.kernel.markov_terms(), float(np.mean(self.bandwidth)))

    def length_scales(self) -> list[float]:
        return [width * float(np.mean(self.bandwidth)) for width in self.kernel.length_scales()]

    def signal_and_spikes(self) -> tuple[Kernel, Kernel] | None:
        parts = self.kernel.signal_and_spikes()
        return parts and (Stretched(parts[0], self.bandwidth), Stretched(parts[1], self.bandwidth))


class _OnImages(Kernel):
    """A kernel of images, for solvers that keep each image as a flat row."""

    kernel: Kernel
    shape: tuple[int, ...] = static()

    def __repr__(self) -> str:
        return repr(self.kernel)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return _evaluated(self.kernel, x1.reshape(-1, *self.shape), x2.reshape(-1, *self.shape))

    def most_rows(self, shape: tuple[int, ...]) -> int:
        return self.kernel.most_rows(self.shape)

    def _require_suitable(self, x: np.ndarray) -> None:
        self.kernel._require_suitable(x.reshape(len(x), *self.shape))

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        return self.kernel.work_per_row(self.shape)

    def _stages(self, shape: tuple[int, ...]) -> _Stages | None:
        return self.kernel._stages(self.shape)

    def signal_and_spikes(self) -> tuple[Kernel, Kernel] | None:
        parts = self.kernel.signal_and_spikes()
        return parts and (_OnImages(parts[0], self.shape), _OnImages(parts[1], self.shape))
