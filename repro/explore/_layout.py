"""What a view says of its panels, with no word of how they are drawn."""

from typing import Literal, NamedTuple


class Mark(NamedTuple):
    """Two arrays of a view. Whichever axes of theirs are sliders follow those sliders."""

    x: str
    y: str
    label: str
    colour: str
    kind: Literal["line", "faint", "dashed", "dots", "ring"] = "line"


class Panel(NamedTuple):
    title: str
    x_label: str
    y_label: str
    y_range: tuple[float, float]  # it grows wherever a mark would leave it
    marks: list[Mark]
    log_x: bool = False
    log_y: bool = False


class Layout(NamedTuple):
    title: str
    caption: str  # plain text
    sliders: dict[str, tuple[str, int]]  # for each axis: its label, and the first position
    panels: list[Panel]
    readings: dict[str, str]  # for each array that is shown as a number: its label


TRUTH = Mark("grid", "truth", "the truth", "grey", "dashed")
DATA = Mark("x", "y", "the data", "black", "dots")
ERRORS = {"training_error": "mean training error", "test_error": "mean test error"}
FLOOR = 1e-4  # of a logarithmic axis; a smaller number is drawn on it, and printed as below it


def captioned(given: str | None, setting: str, lessons: dict[str, object]) -> str:
    """The user's caption, or else the setting and those lessons that the numbers bear out."""
    if given is not None:
        return str(given)
    return " ".join([setting, *(lesson for lesson, holds in lessons.items() if holds)])
