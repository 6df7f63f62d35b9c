"""A user's experiment as this process has loaded it, with the files that it was made from."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import psutil

from repro.runs._config import Config
from repro.runs._sources import contents, imports, reads

PREFIX = "_repro_experiment_"
_ATTRIBUTE = "__repro_code__"


class Code:
    """`files` has the digest of each module when it was loaded, and `read` that of other inputs.

    Both last as long as the module does, since it may keep what it has read.
    """

    def __init__(self, file: Path, package: str, *, is_private: bool) -> None:
        self.file, self.package = file, package
        self.folder = file.parents[len(package.split(".")) if package else 0]
        self._imported = imports.local_modules(file, package, self.folder)
        self.files = {each: contents.of_file(each) for each in [file, *self._imported.values()]}
        self.read: dict[Path, str | None] = {}  # None for what it writes, which is no input
        self.is_private = is_private
        self._modules: dict[str, ModuleType] = {}

    def note(self, file: Path, digest: str | None) -> None:
        if digest is None or file not in self.read:
            self.read[file] = digest

    def _edited_since(self, moment: float) -> set[str]:
        return {name for name, file in self._imported.items() if file.stat().st_mtime > moment}

    def _private_names(self) -> set[str]:
        """Its neighbours; and its other local modules if one may be newer than its import."""
        beside = {each.name for each in pkgutil.iter_modules([str(self.folder)])}
        imported = {name.partition(".")[0] for name in self._imported}
        names = {name for name in beside | imported if imports.neighbour(name, self.folder)}
        edited = self._edited_since(psutil.Process().create_time())
        is_stale = any(name.partition(".")[0] not in names for name in edited)
        return (names | imported if is_stale else names) - {"__main__"}

    @contextmanager
    def running(self, config: Config | None = None) -> Iterator[None]:
        names = self._private_names() if self.is_private else set()
        with imports.private(self.folder, names, self._modules), reads.watched(self.note):
            # A library in C may open the file that a setting names without Python's knowing.
            for setting in config.stored().values() if config else ():
                for file in contents.paths_in(setting):
                    reads.report(file)
            yield

    def is_current(self) -> bool:
        """Whether all that it was made from is still as it was."""
        inputs = {file: digest for file, digest in self.read.items() if digest} | self.files
        return all(contents.of_file(file) == digest for file, digest in inputs.items())

    def was_imported_after_edits(self, moment: float) -> bool:
        """For a module that the user has imported, at about this time."""
        for name, file in self._imported.items():
            if spec := getattr(sys.modules.get(name), "__spec__", None):
                # Reloading a module gives it a new spec.
                first_seen = vars(spec).setdefault(_ATTRIBUTE, self.files[file])
                if first_seen != self.files[file] or Path(spec.origin).resolve() != file:
                    return False
        return self.file.stat().st_mtime <= moment and not self._edited_since(moment)


def of(module: ModuleType) -> Code:
    """That of a module with a file."""
    known = vars(module).get(_ATTRIBUTE)
    if known is None or not (known.is_private or known.is_current()):
        file, package = Path(str(module.__file__)).resolve(), module.__package__ or ""
        fresh = Code(file, package, is_private=False)
        fresh.read = known.read if known else {}
        vars(module)[_ATTRIBUTE] = fresh
    return vars(module)[_ATTRIBUTE]


def module_at(file: Path, package: str = "") -> ModuleType:
    """The file as a module. It is run again if it, a local import or a file it read has changed."""
    name = PREFIX + contents.of_bytes(bytes(file := file.resolve()))[:12]
    with reads.unwatched():
        if name in sys.modules and of(sys.modules[name]).is_current():
            return sys.modules[name]
        code, source = Code(file, package, is_private=True), file.read_bytes()
    code.files[file] = contents.of_bytes(source)
    module = sys.modules[name] = ModuleType(name)
    vars(module).update({"__file__": str(file), "__package__": package, _ATTRIBUTE: code})
    try:
        with code.running():
            exec(compile(source, file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
