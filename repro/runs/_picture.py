"""A Matplotlib figure that keeps its style when drawn, and shows in Jupyter without pyplot."""

import io

from matplotlib.figure import Figure

from repro.runs._style import Style, style


class Picture(Figure):
    style: Style = "paper"

    def savefig(self, *arguments: object, **options: object) -> None:
        with style(self.style):
            super().savefig(*arguments, **options)  # type: ignore[arg-type]

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()
