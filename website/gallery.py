"""The gallery's pages, made from the stored results."""

import re
from html import escape
from pathlib import Path

from repro import runs
from repro.runs._storage import gallery, replication, views
from website import claims as tables

PAPERS = {"lai": "Lai et al.", "haas": "Haas et al.", "beyond": "Beyond the papers"}
_WIDE = "---\nhide: [toc]\n---\n"  # the tables of claims need the room


def _section(root: Path, name: str) -> str:
    """The address of the manual's section on a figure."""
    page = f"docs/{name.split('.')[0]}.md"
    heading = re.findall(rf"^## (.*\b{name}\b.*)", (root / page).read_text("utf-8"), re.M)[0]
    return f"{page}#{tables.anchor(heading)}"


def source_page(name: str) -> str:
    return f"repro/{address(name, '.md')}"


def source(root: Path, name: str) -> str:
    file = f"repro/{address(name, '.py')}"
    return (
        f"{_WIDE}# {file}\n\n"
        f"This file computes [{name}](../../figures/{address(name, '.md')}).\n\n"
        f"````python\n{(root / file).read_text(encoding='utf-8')}````"
    )


def _duration(result: runs.Result) -> str:
    minutes = result.environment["seconds"] / 60
    if minutes < 2:
        return "under two minutes"
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.1f} hours"


def figure_page(root: Path, result: runs.Result, claims: list[runs.Claim]) -> str:
    arrays = Path(result.name.split(".")[1] + ".npz")
    name, folder = result.name, root / "figures" / result.name.split(".")[0]
    drawn = (views.picture_file(arrays, name) for name in result.experiment.pictures)
    pictures = [
        f"[![{result.name}]({f})]({f.with_suffix('.pdf')})" for f in drawn if (folder / f).exists()
    ]
    return "\n\n".join(
        [
            f"{_WIDE}# {result.name}",
            f"{escape(result.experiment.title)} [The manual](../../{_section(root, name)}) "
            "explains this figure and its settings.",
            *pictures,
            "## Claims",
            tables.of_a_figure(claims),
            "## Make it",
            "The package comes with this result, so this draws it in seconds.",
            f"```\nrepro show {name}\n```",
            "In a checkout, or after a run of your own, this redraws it from the stored arrays.",
            f"```\nrepro plot {name}\n```",
            f"The last command computes it anew, which took us {_duration(result)}.",
            f"```\n{gallery.command(result)}\n```",
            f"You can download [its data]({arrays}), which `runs.load` and `numpy.load` open, and "
            f"[its settings and claims]({arrays.with_suffix('.json')}). A picture links to its "
            f"PDF. [The source](../../{source_page(result.name)}) computes all this.",
            "## Where it was computed",
            escape(result.dataset.attrs.get("data", "")),
            gallery.origins(result),
        ]
    )


def address(name: str, suffix: str) -> str:
    return name.replace(".", "/") + suffix


def index(results: list[runs.Result], claims: dict[str, list[runs.Claim]]) -> str:
    tally = replication.tally(claim for own in claims.values() for claim in own)
    parts = [
        "# Gallery",
        f"Each figure has a page, and one page has [all claims](claims.md). {tally}",
    ]
    for paper, title in PAPERS.items():
        cards = (
            f"[![]({address(r.name, '.png')}){{ loading=lazy }} "
            f"**{r.name}**]({address(r.name, '.md')}) "
            f"{r.experiment.title}"
            for r in results
            if r.name.startswith(f"{paper}.")
        )
        parts += [f"## {title}", '<div class="cards" markdown>', *cards, "</div>"]
    return "\n\n".join(parts)


def _choice(name: str, options: dict[str, str]) -> str:
    listed = "".join(f'<option value="{value}">{text}</option>' for value, text in options.items())
    every = '<option value="">all</option>'
    return f'<label>{name} <select name="{name}">{every}{listed}</select></label>'


def claims_page(claims: dict[str, list[runs.Claim]]) -> str:
    statuses = {claim.status: claim.status for own in claims.values() for claim in own}
    return (
        f"{_WIDE}# All claims\n\nA claim leads to its tolerance and its picture, and "
        "[running figures](../docs/running.md#claims) explains the statuses.\n\n"
        f'<form id="filter" autocomplete="off">{_choice("paper", PAPERS)} '
        f"{_choice('status', statuses)} <output></output></form>\n\n{tables.of_all(claims)}"
    )
