"""A kernel's eigenvalues on the data, the target's share in each, and what they predict."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from repro import regression, theory
from repro._core import checks, progress
from repro._core.intervals import jackknife_error, mean_and_interval
from repro._core.types import Floats
from repro._core.warn import withheld
from repro.diagnostics._report import Report, checked_sizes, distinct_rows
from repro.errors import AccuracyWarning, InputError
from repro.kernels import Kernel, _require_kernel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROUNDING = 1e-14  # eigenvalues below this share of the largest are noise
_PARTS = 6


def _ranks(eigenvalues: Floats) -> np.ndarray:
    """The first eigenvalues follow no law yet, and the last are bent by the finite sample."""
    sound = (eigenvalues > _ROUNDING * eigenvalues[0]).sum()
    last = max(2, min(sound, len(eigenvalues) // 4))
    return np.unique(np.geomspace(max(1, last // 10), last, 30).round().astype(int))


def _power_law(eigenvalues: Floats, ranks: np.ndarray) -> Floats:
    floored = eigenvalues.clip(1e-2 * _ROUNDING * eigenvalues[0])
    return np.polyfit(np.log(ranks), np.log(floored[ranks - 1]), 1)


def _decay_error(kernel: Kernel, inputs: Floats, ranks: np.ndarray) -> float:
    """By the jackknife, which leaves out one part of the rows at a time."""
    gram, part = regression._gram_matrix(kernel, inputs), np.arange(len(inputs)) % _PARTS
    rests = (gram[np.ix_(part != k, part != k)] for k in progress.track(range(_PARTS), "spectra"))
    slopes = np.array([_power_law(np.linalg.eigvalsh(rest)[::-1], ranks)[0] for rest in rests])
    return float(jackknife_error(slopes))


@dataclass(frozen=True, eq=False, repr=False)
class SpectrumReport(Report):
    """A spectrum, with the learning curve that it predicts beside a measured one.

    The prediction is by the eigenlearning equations (Simon et al., 2023; Canatar et al., 2021).
    They take the eigenfunctions for independent Gaussians, which fails in few dimensions. On the
    line they give an interpolant an excess risk of σ², where it has 2σ²/3.

    Attributes:
        eigenvalues: Those of K/n, falling.
        shares: The share of ‖y‖² along each eigenvector.
        sizes: Numbers of training rows.
        predicted: The mean squared error at the other rows, for each size.
        draws: The same, measured for each draw of the rows, (draws, sizes).
        mean_square: That of y about its mean.
        decay_error: The half-width of the 95% interval of `decay`, over the rows.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import SpectrumReport
        >>> j = np.arange(1.0, 101)
        >>> round(SpectrumReport(j**-2, j / j.sum(), j[:2], j[:2], np.ones((2, 2))).decay, 6)
        2.0
    """

    eigenvalues: Floats
    shares: Floats
    sizes: np.ndarray
    predicted: Floats
    draws: Floats
    mean_square: float = 1.0
    decay_error: float = 0.0
    _panels = 3

    @property
    def measured(self) -> Floats:
        """The test error at each size, as a mean over the draws."""
        return self.draws.mean(0)

    def _fitted_shares(self) -> Floats:
        """How much of y ridge regression fits along each eigenvector, at the best ridge by GCV."""
        ridges = self.eigenvalues[0] * np.geomspace(1e-12, 1e3, 121)[:, None]
        unfitted = ridges / (self.eigenvalues + ridges)
        return 1 - unfitted[np.argmin(unfitted**2 @ self.shares / unfitted.sum(1) ** 2)]

    @property
    def noise_variance(self) -> float:
        """What that fit leaves of y, for each degree of freedom that it leaves.

        Signal that these rows are too few to learn counts as noise too.
        """
        left = (1 - self._fitted_shares()) ** 2
        return float(self.mean_square * min(1, left @ self.shares / left.mean()))

    @property
    def signal_shares(self) -> Floats:
        """The share of each eigenvector in that fit, which is the target with its noise off."""
        powers = self._fitted_shares() ** 2 * self.shares
        return powers / powers.sum()

    def _fitted_ranks(self) -> np.ndarray:
        return _ranks(self.eigenvalues)

    def _power_law(self) -> Floats:
        return _power_law(self.eigenvalues, self._fitted_ranks())

    @property
    def decay(self) -> float:
        """a in λ_j ∝ j⁻ᵃ, fitted from a fortieth to a quarter of the way down."""
        return float(-self._power_law()[0])

    @property
    def sentence(self) -> str:
        most, ranks = np.searchsorted(self.signal_shares.cumsum(), 0.9) + 1, self._fitted_ranks()
        noise = self.noise_variance / self.mean_square
        signal = (
            "These rows show next to no signal in the target"
            if noise > 0.97
            else f"About {noise:.0%} of the target is noise, or too fine for these rows to learn. "
            f"The first {most:,} of {len(self.shares):,} eigenvectors carry 90% of the rest"
        )
        return (
            f"From j = {ranks[0]} to {ranks[-1]} the eigenvalues fall about as j to the power "
            f"−{self.decay:.2f} ± {self.decay_error:.2f}. {signal}. "
            f"For {self.sizes[-1]:,} training rows the spectrum predicts a mean "
            f"squared error of {self.predicted[-1]:.3g}, and the measured one is "
            f"{self.measured[-1]:.3g}. The prediction treats the eigenfunctions as independent "
            "Gaussians, so it is known to fail in very few dimensions, for very smooth kernels "
            "without a ridge, and where rows form tight clusters."
        )

    def _draw(self, axis: "Axes", panel: int) -> None:
        j, ranks = np.arange(1, len(self.eigenvalues) + 1), self._fitted_ranks()
        if panel == 0:
            axis.loglog(j, self.eigenvalues, ".", markersize=3, label="eigenvalues of $K/n$")
            fitted = np.exp(np.polyval(self._power_law(), np.log(ranks)))
            axis.plot(ranks, fitted, "k", linewidth=1, label=f"$j^{{-{self.decay:.2f}}}$")
            axis.set(xlabel="$j$", ylabel=r"$\lambda_j$")
        elif panel == 1:
            axis.semilogx(j, self.signal_shares.cumsum(), label="the target, less its noise")
            axis.semilogx(j, self.shares.cumsum(), ":", color="0.4", label="with its noise")
            axis.set(xlabel="$j$", ylabel="share in the first $j$ eigenvectors", ylim=(0, 1.02))
        else:
            low, high = mean_and_interval(self.draws)[1]
            (line,) = axis.loglog(self.sizes, self.measured, "o-", markersize=4, label="measured")
            axis.fill_between(
                self.sizes,
                np.maximum(low, self.draws.min(0)),
                high,
                color=line.get_color(),
                alpha=0.2,
                linewidth=0,
            )
            axis.plot(self.sizes, self.predicted, "k--", label="predicted")
            axis.set_xticks(self.sizes, map(str, self.sizes))
            axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
            axis.set(xlabel="training rows $n$", ylabel="mean squared error at other rows")
        axis.legend(frameon=False)


def spectrum(
    kernel: Kernel,
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 0.0,
    sizes: ArrayLike | None = None,
    draws: int = 8,
    max_rows: int = 3_000,
    random_state: int = 0,
) -> SpectrumReport:
    """Decompose K/n and y, and predict from them how ridge regression learns on these data.

    Args:
        kernel: Any kernel.
        X: At least 40 rows of features. Of rows with equal x only the first is used.
        y: Their targets. They are centred, as the estimators centre them.
        alpha: The ridge of the learning curve. With 0 it is that of the interpolant.
        sizes: The numbers of training rows. By default they double up to half of the rows.
        draws: How often the training rows are drawn for the measured curve.
        max_rows: Of more rows than this, a random sample is used.
        random_state: The seed of the draws.

    Returns:
        The report, with its `eigenvalues`, `sentence` and `plot`.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import spectrum
        >>> from repro.kernels import ReluNTK
        >>> x = np.linspace(0, 1, 400)
        >>> round(spectrum(ReluNTK(), x, np.sin(6 * x), sizes=[5, 9], draws=2).decay)  # Theorem 2.2
        2
    """
    _require_kernel("kernel", kernel)
    inputs = checks.examples("X", X)
    targets = checks.targets(y, len(inputs)).reshape(len(inputs), -1)
    alpha = checks.one_number("alpha", checks.positive("alpha", alpha, or_zero=True))
    rng = np.random.default_rng(checks.count("random_state", random_state, minimum=0))
    rows = rng.permutation(distinct_rows(inputs))[: checks.count("max_rows", max_rows, minimum=40)]
    inputs, targets, total = inputs[rows], targets[rows] - targets[rows].mean(0), len(rows)
    counts = checked_sizes(sizes, total // 2, total - 5)
    orders = [rng.permutation(total) for _ in range(checks.count("draws", draws, minimum=2))]

    with regression._computing_once(inputs):
        values, powers = regression.gram_spectrum(kernel, inputs, targets)
        if not (values[0] > 0 and np.ptp(targets, axis=0).any()):
            raise InputError(
                "The kernel is 0 at every row, or y is constant, so there is nothing to decompose."
            )
        values, errors = values.clip(1e-2 * _ROUNDING * values[0]), []
        with withheld(AccuracyWarning):  # the measured curve shows the harm
            for order, n in progress.track(product(orders, counts), "fits"):
                fit = regression.ridge(kernel, inputs[order[:n]], targets[order[:n]], alpha)
                errors.append(((fit(inputs[order[n:]]) - targets[order[n:]]) ** 2).sum(1).mean())
        decay_error = _decay_error(kernel, inputs, _ranks(values))
    predicted = theory.held_out_error(values, powers, counts, alpha)
    return SpectrumReport(
        values,
        powers / powers.sum(),
        counts,
        predicted,
        np.reshape(errors, (len(orders), -1)),
        float(powers.sum()),
        decay_error,
    )
