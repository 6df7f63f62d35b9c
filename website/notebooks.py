"""A notebook's page, and the wheel that a downloaded notebook installs."""

import json
import re
import tempfile
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from nbconvert import MarkdownExporter


@cache
def wheel(root: Path) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(next(WheelBuilder(str(root)).build(directory=folder, versions=["standard"])))
        return file.name, file.read_bytes()


def files(root: Path, file: Path) -> Iterator[tuple[str, str | bytes]]:
    text, made = MarkdownExporter().from_filename(str(file), {"unique_key": file.stem})
    settings = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["tool"]["repro"]
    offer = (
        f'[Download this notebook](./{file.name}){{ #download download="{file.name}" }}, and open '
        "it in Jupyter or upload it to Colab. It installs "
        f"[the package](../{wheel(root)[0]}){{ #wheel }} from this site. If the site is not "
        "online, put that file beside the notebook."
    )
    if project := re.fullmatch(r"https://github\.com/(.+?)(\.git)?", settings["repository"]):
        colab = f"https://colab.research.google.com/github/{project[1]}/blob/main/notebooks"
        offer += f" You can also [open it in Colab]({colab}/{file.name}) at once."
    title, body = text.strip().split("\n", 1)
    body = body.replace("<details>", "<details markdown>").replace("![png]", "![The cell's plot]")
    yield f"notebooks/{file.stem}.md", f"{title}\n\n{offer}\n{body}"
    yield from ((f"notebooks/{name}", picture) for name, picture in made["outputs"].items())


def carried(file: Path) -> str:
    """The notebook without outputs, inside its page, since a page in a folder can fetch nothing."""
    notebook = json.loads(file.read_text("utf-8"))
    for cell in notebook["cells"]:
        cell |= {"outputs": [], "execution_count": None} if cell["cell_type"] == "code" else {}
    text = json.dumps(notebook).replace("<", r"\u003c")
    return f'<script type="application/json" id="notebook">{text}</script>'
