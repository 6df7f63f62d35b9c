"""What the reports share: a sentence, a picture in Jupyter, and the sizes that they try."""

import base64
import html
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags

from repro import regression
from repro._core import checks
from repro._core.rows import labelled
from repro._core.types import Floats
from repro._core.warn import warn, withheld
from repro.errors import AccuracyWarning, InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Verdict = Literal["benign", "tempered", "catastrophic", "not interpolating", "undecided"]
LEAST_ROWS = 40


class Report(ABC):
    _panels: ClassVar[int] = 1

    @property
    @abstractmethod
    def sentence(self) -> str:
        """The finding in plain words."""

    @abstractmethod
    def _draw(self, axis: "Axes", panel: int) -> None: ...

    def plot(self, ax: "Axes | ArrayLike | None" = None) -> "Axes | np.ndarray":
        """Draw into a new figure, or into your axes: one for each panel, from the first on."""
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(1, self._panels, figsize=_size(self._panels), layout="constrained")[1]
        for panel, axis in enumerate(np.ravel(ax)[: self._panels]):  # type: ignore[arg-type]
            self._draw(axis, panel)
        return ax  # type: ignore[return-value]

    def __str__(self) -> str:
        return self.sentence

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.sentence}>"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.sentence)}</p>\n{picture(self.plot, self._panels)}"


def _size(panels: int) -> tuple[float, float]:
    return 1.6 + 3.4 * panels, 3.2


def picture(draw: Callable[[Any], object], panels: int = 1) -> str:
    """What is drawn into so many axes, as an image for a page."""
    from matplotlib.figure import Figure

    figure, image = Figure(_size(panels), layout="constrained"), io.BytesIO()
    draw(figure.subplots(1, panels))
    figure.savefig(image, format="png", dpi=120)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img src="{source}" alt="A plot of this finding" style="max-width: 100%">'


def repeatable(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Fits that are compared must draw the same random numbers, or those would pass for noise."""
    unset = [
        k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


@contextmanager
def gathered_warnings() -> Iterator[set[type[Warning]]]:
    """The kinds of warning of many fits. Those that a report does not speak of are given once."""
    kinds: set[type[Warning]] = set()
    with withheld(Warning) as held:
        yield kinds
    kinds.update(held)
    for kind in kinds - {AccuracyWarning, ConvergenceWarning}:
        warn(held[kind], kind)


def sharing_a_matrix(estimator: BaseEstimator, X: Any, entries: int) -> AbstractContextManager:  # noqa: ANN401
    """For fits to parts of X with so many Gram entries in all. A costly kernel is computed once."""
    if get_tags(estimator).input_tags.pairwise:
        raise InputError("A diagnosis draws its own rows. Give it the kernel and the examples.")
    is_worth_it = isinstance(X, np.ndarray) and X.dtype.kind in "fiub" and len(X) ** 2 <= entries
    return regression._computing_once(X) if is_worth_it else nullcontext()


def rows_of(X: ArrayLike) -> tuple[Any, np.ndarray]:
    """Something that gives rows by their numbers, and a key for each row's content."""
    if hasattr(X, "iloc"):  # a pipeline may want the table's names, texts or gaps
        from pandas.util import hash_pandas_object

        return X.iloc, hash_pandas_object(X, index=False).to_numpy()  # type: ignore[union-attr]
    table = checks.numbers("X", X)
    return table.reshape(-1, 1) if table.ndim < 2 else table, table


def distinct_rows(groups: Floats) -> np.ndarray:
    """The first row with each x. No function interpolates the others, and none is new to a fit."""
    rows = labelled(groups)[0]
    if len(rows) < LEAST_ROWS:
        raise InputError(f"A diagnosis needs at least {LEAST_ROWS} distinct rows; got {len(rows)}.")
    return rows


def checked_sizes(sizes: ArrayLike | None, usual: int, most: int) -> np.ndarray:
    """The given numbers of training rows, or else up to six that double as far as `usual`."""
    if sizes is None:
        halved = usual // 2 ** np.arange(6)[::-1]
        return halved[halved >= min(20, usual // 4)]
    given = np.unique([checks.count("Each of sizes", n, minimum=2) for n in np.ravel(sizes)])
    if len(given) < 2 or given[-1] > most:
        raise InputError(
            f"sizes must be two or more numbers of rows, up to {most}; got {given.tolist()}."
        )
    return given
