"""Training as a film, for experiments that define `film`."""

import base64
import io
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from repro._core import files, progress
from repro.errors import InputError
from repro.runs import _registry
from repro.runs._config import Preset
from repro.runs._record import Sources
from repro.runs._style import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MILLISECONDS, _LAST_MILLISECONDS = 120, 2_000


def _comment(file: Path) -> bytes:
    from PIL import Image

    try:
        with Image.open(file) as gif:
            return gif.info.get("comment", b"")
    except OSError:
        return b""


class Film:
    """A GIF that plays in Jupyter. It is drawn when first needed.

    Args:
        figure: A Matplotlib figure.
        show: A function that sets the figure to the frame with this number.
        frames: The number of frames.

    Example:
        >>> from repro.runs import Film, panels
        >>> figure, axis = panels(1, 1)
        >>> Film(figure, lambda frame: axis.set_title(f"frame {frame}"), 2).save("frames.gif")
    """

    settings = b'["film"]'  # what the GIF's comment says of its run

    def __init__(self, figure: "Figure", show: Callable[[int], None], frames: int) -> None:
        self._figure, self._show, self._frames = figure, show, frames
        show(frames - 1)
        figure.draw_without_rendering()
        figure.set_layout_engine(None)  # or the axes would shift with each title

    @cached_property
    def _gif(self) -> bytes:
        from PIL import Image

        images, gif = [], io.BytesIO()
        for frame in progress.track(range(self._frames), "frames"):
            with style():
                self._show(frame)
            self._figure.savefig(still := io.BytesIO(), format="png", dpi=110)
            images.append(Image.open(still).convert("RGB"))
        palette = images[-1].quantize(128, Image.Quantize.MAXCOVERAGE)
        first, *rest = (
            image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images
        )
        durations = [_MILLISECONDS] * len(rest) + [_LAST_MILLISECONDS]
        first.save(
            gif,
            "GIF",
            save_all=True,
            append_images=rest,
            duration=durations,
            loop=0,
            comment=self.settings,
        )
        return gif.getvalue()

    def save(self, file: Path | str) -> None:
        """Write the film as a GIF."""
        if Path(file).suffix.lower() != ".gif":
            raise InputError(f"A film is saved as a GIF, so {file} must end in .gif.")
        if Path(file).exists() and not _comment(Path(file)).startswith(b'["'):
            raise files.not_ours(Path(file))
        with files.replacing(Path(file)) as opened:
            opened.write(self._gif)

    def may_replace(self, file: Path) -> bool:
        """Whether the file is absent, or a film of the same settings."""
        return not file.exists() or _comment(file) == self.settings

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self._gif).decode()}">'


def animate(name: _registry.Named, preset: Preset = "laptop", **changes: object) -> Film:
    """Train the networks of "lai.fig1" or "haas.fig1", and film their fit over time.

    Args:
        name: One of those two figures, or your own experiment with a function `film(config)`.
        preset: Where the settings come from.
        **changes: Settings that replace the preset's.

    Returns:
        A film that plays in Jupyter, and whose `save("training.gif")` writes a GIF.

    Example:
        >>> from repro.runs import animate
        >>> animate("lai.fig1", "smoke").save("training.gif")
    """
    experiment = _registry.find(name)
    config = experiment.config(preset, changes)
    if not hasattr(experiment.module, "film"):
        able = [
            other for other in _registry.names() if hasattr(_registry.find(other).module, "film")
        ]
        raise InputError(f"{experiment.label} has no animation. These have one: {', '.join(able)}.")
    with style():
        film = experiment.module.film(config)
    sources = [record] if (record := Sources(experiment, config).record()) else []
    film.settings = json.dumps([experiment.name, config.stored(), *sources]).encode()
    return film
