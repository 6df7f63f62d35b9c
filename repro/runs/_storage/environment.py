"""Where a result was computed."""

import hashlib
import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

import repro
from repro._core import cores

_PACKAGES = ("repro", "jax", "flax", "optax", "numpy", "scipy", "matplotlib")


def commit() -> str | None:
    """The commit of the checkout that the package runs from; "+" marks a changed package."""
    root = Path(repro.__file__).parent.parent
    if not (root / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True).stdout

    try:
        changed = git("status", "--porcelain", "repro")
        return git("rev-parse", "--short=12", "HEAD").strip() + ("+" if changed else "")
    except FileNotFoundError:
        return None


@cache
def code() -> str:
    """A fingerprint of the package's source, which tells edits apart as no version number does."""
    files = sorted(Path(repro.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def describe() -> dict[str, object]:
    import jax

    device, usable = jax.devices()[0].device_kind, len(cores.usable())
    return {
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
        "device": f"{jax.device_count()} × {device}, {platform.machine()}, cores: {usable}",
        "commit": commit(),
        "code": code(),
    }
