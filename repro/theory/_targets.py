"""Target functions that are made of a kernel's own eigenfunctions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError
from repro.theory import _sphere
from repro.theory._curves import _checked_power
from repro.theory._spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Target:
    """A function with a given squared norm in each degree. On a sphere it depends on x₁ alone.

    Args:
        spectrum: It gives the eigenfunctions.
        power: The squared norms, from degree 0, as `learning_curve` takes them.

    Example:
        >>> from repro import kernels, theory
        >>> from repro.theory import Target
        >>> linear = Target(theory.eigenvalues(kernels.ReluNTK(), dimension=4), [0, 1])
        >>> linear([[1, 0, 0, 0]]).round(9)
        array([2.])
    """

    spectrum: Spectrum
    power: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", _checked_power(self.spectrum, self.power))

    def __call__(self, x: ArrayLike) -> Floats:
        from scipy.interpolate import CubicSpline

        spectrum, count = self.spectrum, len(self.power)
        points = checks.points("x", x, spectrum.dimension)
        if spectrum.nodes is not None and spectrum.functions is not None:
            nodes = spectrum.nodes
            if (abs(points - nodes.mean()) > 0.501 * len(nodes) * (nodes[1] - nodes[0])).any():
                raise InputError("Some x lie outside the spectrum's interval. Widen that interval.")
            return CubicSpline(nodes, spectrum.functions[:, :count] @ np.sqrt(self.power))(
                points[:, 0]
            )
        if (abs(np.linalg.norm(points, axis=1) - 1) > 1e-5).any():
            raise InputError("x must lie on the unit sphere. Divide each row by its norm.")
        weights = np.sqrt(self.power) * np.exp(spectrum.log_multiplicities[:count] / 2)
        harmonics = _sphere.legendre(spectrum.dimension, count, points[:, 0])
        return np.sum(
            [weight * values for weight, values in zip(weights, harmonics, strict=True)], 0
        )


def smooth_target(spectrum: Spectrum, smoothness: float) -> Target:
    """Make a target of norm 1 that lies at the edge of a source condition.

    If the eigenvalues fall as l⁻ᵃ, its power in degree l is (l + 1)^(−a·s − 1). It ends with the
    spectrum's last degree, so ask for more degrees than a fit can resolve.

    Args:
        spectrum: That of a kernel whose eigenvalues follow a power law, as the NTK's do.
        smoothness: s, where 1 is the edge of the RKHS.

    Returns:
        The `Target`: call it on points, and give its `power` to `learning_curve`.

    Example:
        >>> from repro import kernels, theory
        >>> from repro.theory import smooth_target
        >>> target = smooth_target(theory.eigenvalues(kernels.Laplace(), dimension=2), 1)
        >>> float((target.power[0] / target.power[1]).round())
        8.0
    """
    s = checks.one_number("smoothness", checks.positive("smoothness", smoothness))
    if not np.isfinite(decay := spectrum.decay()):
        raise InputError("These eigenvalues follow no power law. Use Target(spectrum, power).")
    power = (spectrum.values > 0) * np.arange(1.0, len(spectrum.values) + 1) ** (-decay * s - 1)
    return Target(spectrum, power / power.sum())
