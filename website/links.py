"""Links what belongs together: names to the reference, and the manual to figures and claims."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache

from repro import runs
from website import claims, gallery, reference

_CODE_OUTSIDE_LINKS = re.compile(r"<(a|pre|h\d)\b.*?</\1>|<code>([\w.]+)(?:\(.*?\))?</code>", re.S)


@cache
def _targets(package: str) -> dict[str, str]:
    """The page of each name. A plain word counts on its package's page, if it is no argument."""
    every = [(owner, name) for owner in reference.PACKAGES for name in reference.exported(owner)]
    counts, found = Counter(name for _, name in every), {}
    own = reference.exported(package).values() if package else ()
    arguments = {each.name for member in own for each in reference.parameters(member)}
    for owner, name in every:
        is_telling = counts[name] == 1 and ("_" in name or not name.islower())
        is_at_home = owner == package and name not in arguments
        for spelling in (
            f"repro.{owner}.{name}",
            f"{owner}.{name}",
            *[name] * (is_telling or is_at_home),
        ):
            found[spelling] = f"api/{owner}.html#{name}"
    packages = {f"repro.{owner}": f"api/{owner}.html" for owner in reference.PACKAGES}
    return found | packages | {n: f"figures/{gallery.address(n, '.html')}" for n in runs.names()}


def to_names(html: str, place: str) -> str:
    """In the HTML of the page at this place, each name in code leads to its entry or figure."""
    package = place.removeprefix("api/").removesuffix(".md") if place.startswith("api/") else ""

    def linked(found: re.Match) -> str:
        target = _targets(package).get(found[2])
        return (
            f'<a href="{"../" * place.count("/")}{target}">{found[0]}</a>' if target else found[0]
        )

    return _CODE_OUTSIDE_LINKS.sub(linked, html)


def with_pictures(markdown: str) -> str:
    """Each section on a figure begins with its picture."""

    def pictured(heading: re.Match) -> str:
        names = [word for word in heading[0].split() if word in runs.names()]
        return heading[0] + "".join(
            f"\n\n[![{name}](../figures/{gallery.address(name, '.png')}){{ loading=lazy }}]"
            f"(../figures/{gallery.address(name, '.md')})\n"
            f"[All pictures and claims of {name}](../figures/{gallery.address(name, '.md')})"
            for name in names
        )

    return re.sub(r"^## .*", pictured, markdown, flags=re.M)


def to_claims(markdown: str, claims_of: Callable[[str], list[runs.Claim]]) -> str:
    """A claim that fills a cell after its figure's, or begins an item, leads to its row."""
    for figure in runs.names():
        for claim in claims_of(figure):
            name = claim.name
            link = f"[{name}](../figures/{gallery.address(figure, '.md')}#{claims.anchor(name)})"
            markdown = markdown.replace(f"| `{figure}` | {name} |", f"| `{figure}` | {link} |")
            markdown = markdown.replace(f"\n- {name}.", f"\n- {link}.")
    return markdown
