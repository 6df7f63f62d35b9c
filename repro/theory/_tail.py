"""What a spectrum leaves out: the degrees beyond its last, and the rest of the trace."""

from typing import NamedTuple

import numpy as np

from repro._core.types import Floats
from repro.theory._spectrum import Spectrum

_ROUNDING = 1e-12  # of the trace
_ABRUPT = 1e-8  # a last degree with this share of the trace is no end by rounding
_STEPS = 1_000


class Modes(NamedTuple):
    """Eigenvalues, each one's share of the trace, and the rest, which acts as a ridge."""

    values: Floats
    energies: Floats
    rest: float


def known_degrees(spectrum: Spectrum) -> int:
    return int(np.flatnonzero(spectrum.values).max(initial=0)) + 1


def is_complete(spectrum: Spectrum) -> bool:
    """Whether the kernel has a finite rank, and all of it is there."""
    energies, trace = spectrum.energies, spectrum.trace
    is_abrupt = energies[known_degrees(spectrum) - 1] >= _ABRUPT * trace
    return bool(is_abrupt and trace - energies.sum() <= _ROUNDING * trace)


def continued(spectrum: Spectrum, degrees: int) -> Modes:
    """The first degrees, and their power law from there on."""
    logs, counts = spectrum.log_values[:degrees], spectrum.log_multiplicities[:degrees]
    first = Spectrum(logs, counts, spectrum.trace, spectrum.dimension)
    values, energies, x = first.values, first.energies, first.frequencies
    left = spectrum.trace - energies.sum()
    is_lost, thinning = left <= _ROUNDING * spectrum.trace, first.decay(logs + counts) - 1
    if is_complete(first) or not 0 < thinning < np.inf:
        return Modes(values, energies, 0.0 if is_lost else left)
    # Even and odd degrees may differ by a factor, so each kind goes on by itself.
    starts = (x[-2:] + 1)[:, None]
    edges = np.geomspace(1, 1e12, _STEPS + 1)
    tail = (
        values[-2:, None]
        * (x[-2:, None] / starts / np.sqrt(edges[1:] * edges[:-1])) ** first.decay()
    )
    masses = energies[-2:, None] / 2 * x[-2:, None] / thinning * (x[-2:, None] / starts) ** thinning
    masses = masses * -np.diff(edges**-thinning)
    if not is_lost and masses.sum() > left / 2:  # if it is far less, the rest is a narrow spike
        masses *= left / masses.sum()
    rest = 0.0 if is_lost else max(left - masses.sum(), 0.0)
    return Modes(np.r_[values, tail.ravel()], np.r_[energies, masses.ravel()], rest)


def with_largest_rest(spectrum: Spectrum, modes: Modes) -> Modes:
    """The other extreme: the rest has eigenvalues as large as the last that are known."""
    largest = spectrum.values[: known_degrees(spectrum)][-2:].max()
    return Modes(np.r_[modes.values, largest], np.r_[modes.energies, modes.rest], 0.0)
