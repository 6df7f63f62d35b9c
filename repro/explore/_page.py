"""The explorer: all views on one page, which needs no other file and no network."""

from collections.abc import Sequence
from pathlib import Path

from repro._core import files, progress
from repro.explore import _drawing
from repro.explore._early_stopping import early_stopping
from repro.explore._kinds import kinds
from repro.explore._spikes import spikes
from repro.explore._view import View
from repro.explore._width import width

_INTRODUCTION = """<h1>Overfitting, to play with</h1>
<p>A model learns a curve, <i>the truth</i>, from a few noisy points on it. Its <i>training
error</i> is its mean squared distance from those points, and its <i>test error</i> that from the
truth. To <i>overfit</i> is to drive the first toward 0, and so to learn the noise too. When does
that hurt? Drag a slider, or reach it with the tab key and press the arrow keys.</p>"""


def page(views: Sequence[View] | None = None) -> str:
    """Put views on one page.

    Args:
        views: By default they are all four, with their own defaults.

    Returns:
        The page's HTML.

    Example:
        >>> from repro.explore import page, spikes
        >>> "<h2>Spikes</h2>" in page([spikes()])
        True
    """
    if views is None:
        views = [make() for make in progress.track([early_stopping, width, spikes, kinds], "views")]  # type: ignore[operator]
    return _drawing.document([(view.layout, view.dataset) for view in views], _INTRODUCTION)


def write(file: Path | str = "explorer.html", views: Sequence[View] | None = None) -> Path:
    """Write that page. A file that is no such page is never replaced.

    Args:
        file: Where to write it.
        views: As in `page`.

    Returns:
        The file.

    Example:
        >>> from repro.explore import spikes, write
        >>> write("spikes.html", [spikes()]).name
        'spikes.html'
    """
    files.require_ours(Path(file), _drawing.OPENING)
    files.write_page(Path(file), page(views), _drawing.OPENING)
    return Path(file)
