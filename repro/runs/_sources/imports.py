"""The local modules that a file imports, and a way to import them from their present source."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from repro.runs._sources import contents


def _places(spec: ModuleSpec | None) -> list[Path]:
    """Its file, or the folders of a namespace package."""
    if spec is None:
        return []
    found = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return [Path(each).resolve() for each in found if each]


def is_local(spec: ModuleSpec | None) -> bool:
    return bool(places := _places(spec)) and not any(map(contents.is_installed, places))


def neighbour(name: str, folder: Path) -> ModuleSpec | None:
    """The top-level module in this folder, unless an installed one has its name."""
    if not (beside := PathFinder.find_spec(name, [str(folder)])):
        return None
    usual = PathFinder.find_spec(name)
    if usual and (not is_local(usual) or (usual.has_location and not beside.has_location)):
        return None
    return beside if is_local(beside) and name not in sys.stdlib_module_names else None


def _named_in(file: Path, package: str) -> Iterator[str]:
    """All that its import statements could mean, those inside functions too."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _run_for(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """The local files that importing this name runs, each with its module's name."""
    top, *rest = name.split(".")
    try:
        spec = neighbour(top, folder) or importlib.util.find_spec(top)
    except ValueError:  # a module that was made by hand
        return
    if spec is None or not is_local(spec):
        return
    if spec.has_location:
        yield top, _places(spec)[0]
    parents = [Path(each).resolve() for each in spec.submodule_search_locations or []]
    for depth, part in enumerate(rest, 1):
        files = [each / end for each in parents for end in (f"{part}/__init__.py", f"{part}.py")]
        if file := next(filter(Path.is_file, files), None):
            yield ".".join([top, *rest[:depth]]), file
        parents = [each / part for each in parents]


def local_modules(file: Path, package: str, folder: Path) -> dict[str, Path]:
    """Those that the file imports, directly or not. `folder` holds its neighbours."""
    importlib.invalidate_caches()
    found: dict[str, Path] = {}
    pending = [(file, package)]
    while pending:
        for wanted in set(_named_in(*pending.pop())):
            for name, source in _run_for(wanted, folder):
                if found.setdefault(name, source) is source and source.suffix == ".py":
                    is_package = source.stem == "__init__"
                    pending.append((source, name if is_package else name.rpartition(".")[0]))
    return found


class _SourceLoader(SourceFileLoader):
    """Cached bytecode passes for fresh after an edit that keeps the size and the second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder(MetaPathFinder):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = (path is None and neighbour(name, self.folder)) or PathFinder.find_spec(name, path)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and is_local(spec)):
            return None
        spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def _taken_out(tops: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def private(folder: Path, tops: set[str], own: dict[str, ModuleType]) -> Iterator[None]:
    """Meanwhile these top-level names stand for the modules in `own`, which gains new imports.

    So two experiments can each have a neighbour of one name, and a notebook keeps its own copy.
    """
    if str(folder) not in sys.path:  # for whatever imports later, such as `plot`
        sys.path.append(str(folder))
    others, finder = _taken_out(tops), _Finder(folder)
    sys.modules.update(own)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        own.update(_taken_out({name.partition(".")[0] for name in others}))
        own.update({k: v for k, v in list(sys.modules.items()) if k.partition(".")[0] in tops})
        sys.modules.update(others)
