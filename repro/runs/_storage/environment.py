"""Where a result was computed."""

import hashlib
import json
import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path

import repro
from repro._core import cores

_DISTRIBUTION = "repro-overfitting"
_PACKAGES = ("jax", "flax", "optax", "numpy", "scipy", "matplotlib")


def _installed_commit() -> str | None:
    """As the installer has recorded it, after PEP 610."""
    try:
        origin = json.loads(
            metadata.distribution(_DISTRIBUTION).read_text("direct_url.json") or "{}"
        )
    except metadata.PackageNotFoundError:
        return None
    return origin.get("vcs_info", {}).get("commit_id", "")[:12] or None


def commit() -> str | None:
    """The commit of the checkout or git URL that the package came from; "+" marks a change."""
    root = Path(repro.__file__).parent.parent
    if not (root / ".git").exists():
        return _installed_commit()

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
        "versions": {"python": platform.python_version(), "repro": repro.__version__}
        | {package: metadata.version(package) for package in _PACKAGES},
        "device": f"{jax.device_count()} × {device}, {platform.machine()}, cores: {usable}",
        "commit": commit(),
        "code": code(),
    }
