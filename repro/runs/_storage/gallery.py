"""The gallery: a Markdown page made from stored results, so that it cannot drift from them."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from repro.runs import _registry
from repro.runs._claims import markdown_table
from repro.runs._config import differences
from repro.runs._result import Result
from repro.runs._storage import store

_OPENING = "# Gallery\n\n`python -m repro gallery` writes this page"


def _command(result: Result) -> str:
    preset = result.environment.get("scale", "laptop").replace("custom", "paper")
    changes = differences(result.config, _registry.module(result.name).PRESETS[preset])
    values = {field: ours for field, (ours, _) in changes.items()}
    if result.config.seed:
        values["seed"] = result.config.seed
    words = ["python", "-m", f"repro.{result.name}", "--preset", preset]
    for field, value in values.items():
        flag = f"--{field.replace('_', '-')}"
        if isinstance(value, str) and value.startswith("-"):  # alone, it would pass for a flag
            words.append(f"{flag}={value}")
        else:
            words += flag, *map(str, value if isinstance(value, list) else [value])
    return shlex.join(words)


def _section(result: Result) -> str:
    name, environment, command = result.name, result.environment, _command(result)
    fence = "`" + max(["``", *re.findall("`+", command)], key=len)
    return (
        f"## {name}\n\n{_registry.title(name)}\n\n![{name}]({name.replace('.', '/')}.png)\n\n"
        f"{fence}\n{command}\n{fence}\n\n{markdown_table(result.claims())}\n\n"
        f"Computed in {environment['seconds']:,.0f} s with JAX {environment['versions']['jax']} "
        f"({environment['device']}).\n"
    )


def page(names: Sequence[str], out: Path) -> str:
    contents = " · ".join(f"[{name}](#{name.replace('.', '')})" for name in names)
    introduction = (
        f"{_OPENING} from the stored results, and "
        f"`python -m repro verify` prints the same tables.\n\n{contents}\n"
    )
    return "\n".join([introduction, *(_section(store.load(name, out)) for name in names)])


def write(names: Sequence[str], out: Path) -> None:
    store.write_page(out / "README.md", page(names, out), _OPENING)
