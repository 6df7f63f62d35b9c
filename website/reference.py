"""The API reference: a page for each package, on which mkdocstrings renders each public name."""

import importlib
import inspect
import re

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


def _call(name: str, member: object) -> str:
    """How it is called. A reader of the source alone would miss the fields of a kernel."""
    if inspect.isclass(member) and issubclass(member, Exception):
        return name
    given = inspect.signature(member).parameters.values()  # type: ignore[arg-type]
    is_module = any(base.__module__.startswith("flax") for base in getattr(member, "__mro__", ()))
    own = [p for p in given if not (is_module and p.name in ("parent", "name"))]
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in own]))
    text = re.sub(r"<dataclasses\._MISSING_TYPE[^>]*>", "MISSING", text)
    function = r"<(?:function (\w+) at \w+|ufunc '(\w+)'|jax[^>]*>)>?"
    return name + re.sub(function, lambda found: found[1] or found[2] or "relu", text)


def page(package: str) -> str:
    module = importlib.import_module(f"repro.{package}")
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
    parts = [f"# repro.{package}\n\n{inspect.getdoc(module)}"]
    for name in sorted(names, key=str.lower):
        member = getattr(module, name)
        if inspect.ismodule(member):
            body = f"::: {member.__name__}"
        elif callable(member):
            source = f"{member.__module__}.{member.__qualname__}"
            body = f"```python\n{_call(name, member)}\n```\n\n::: {source}"
        else:
            body = f"```python\n{name} = {member!r}\n```"
        parts.append(f"## {name}\n\n{body}")
    return "\n\n".join(parts)
