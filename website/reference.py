"""The API reference: a page for each package, made from the docstrings that `help` shows."""

import doctest
import importlib
import inspect
import re
import textwrap
from functools import cache, cached_property

from repro.kernels import Kernel

PACKAGES = (
    "kernels",
    "activations",
    "regression",
    "theory",
    "networks",
    "data",
    "estimators",
    "diagnostics",
    "explore",
    "runs",
    "errors",
)
_OF_SCIKIT_LEARN = re.compile(r"[gs]et_params|set_\w+_request")


@cache
def exported(package: str) -> dict[str, object]:
    module = importlib.import_module(f"repro.{package}")
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
    return {name: getattr(module, name) for name in sorted(names, key=str.lower)}


def parameters(member: object) -> list[inspect.Parameter]:
    if not callable(member) or (inspect.isclass(member) and issubclass(member, Exception)):
        return []
    is_module = any(base.__module__.startswith("flax") for base in getattr(member, "__mro__", ()))
    hidden = ("self", "parent", "name") if is_module else ("self",)
    given = inspect.signature(member).parameters.values()
    return [
        p.replace(annotation=p.empty) for p in given if p.name not in hidden and p.name[0] != "_"
    ]


def _call(name: str, member: object) -> str:
    """How it is called, with the values of its defaults."""
    text = str(inspect.Signature(parameters(member)))
    text = re.sub(r"<dataclasses\._MISSING_TYPE[^>]*>", "MISSING", text)
    function = r"<(?:function (\w+) at \w+|ufunc '(\w+)'|jax[^>]*>)>?"
    text = re.sub(function, lambda found: found[1] or found[2] or "relu", text)
    return f"```{{ .python .signature .no-copy }}\n{name}{text}\n```"


def _script(session: str) -> str:
    """The example as one would paste it, with each output as a comment."""
    examples = doctest.DocTestParser().get_examples(session)
    return "".join(each.source + textwrap.indent(each.want, "# ") for each in examples)


def _prose(docstring: str) -> str:
    lead, *sections = re.split(r"^(Args|Attributes|Returns|Example):\n", docstring, flags=re.M)
    parts = [lead]
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            parts.append(f"```{{ .python .example }}\n{_script(body)}```")
        elif title == "Returns":
            parts.append(f"**Returns:** {body}")
        else:
            listed = re.sub(r"^(\S+(?:, \S+)*): ", r"- `\1`: ", body, flags=re.M)
            parts.append(f"**{title.replace('Args', 'Arguments')}**\n\n{listed}")
    return "\n\n".join(parts)


def _members(owner: object) -> dict[str, object]:
    """Our own documented methods and properties. What all kernels have stands under `Kernel`."""
    if inspect.ismodule(owner):
        own = {n: v for n, v in vars(owner).items() if inspect.getmodule(v) is owner}
    else:
        ours = [b for b in getattr(owner, "__mro__", ()) if b.__module__.startswith("repro.")]
        own = {
            name: getattr(owner, name)
            for base in ours
            for name, value in vars(base).items()
            if isinstance(value, property | cached_property)
            or (inspect.isroutine(value) and name not in getattr(owner, "__dataclass_fields__", ()))
            if owner is Kernel or Kernel not in ours or not hasattr(Kernel, name)
        }
    return {
        n: v for n, v in own.items() if n[0] != "_" and not _OF_SCIKIT_LEARN.match(n) and v.__doc__
    }


def _entry(name: str, member: object, heading: str = "##") -> str:
    title = f"{heading} `{name}` {{ #{name} }}"
    if isinstance(member, dict):
        return f"{title}\n\n```{{ .python .no-copy }}\n{name} = {member!r}\n```"
    is_error = inspect.isclass(member) and issubclass(member, Exception)
    call = [_call(name.rpartition(".")[2], member)] if callable(member) and not is_error else []
    own = _members(member).items() if heading == "##" else ()
    below = (_entry(f"{name}.{each}", value, "###") for each, value in own)
    return "\n\n".join([title, *call, _prose(inspect.getdoc(member) or ""), *below])


def page(package: str) -> str:
    lead = f"# repro.{package}\n\n{inspect.getdoc(importlib.import_module(f'repro.{package}'))}"
    return "\n\n".join([lead, *(_entry(*each) for each in exported(package).items())])
