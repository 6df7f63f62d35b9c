"""Where a result was computed."""

import hashlib
import json
import logging
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import repro
from repro._core import cores, release

log = logging.getLogger("repro")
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
        # `status` would lock the index, and a run that is killed would leave it locked.
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout

    try:
        changed = git("status", "--porcelain", "repro")
        return git("rev-parse", "--short=12", "HEAD").strip() + ("+" if changed else "")
    except FileNotFoundError:
        return None


def code(own: bytes = b"") -> str:
    """A fingerprint of the package's source and a user's own, which tells any edits apart."""
    return hashlib.sha256(release.code().encode() + own).hexdigest()[:12] if own else release.code()


def warn_of_other_code(stored: list[dict[str, Any]], own: bytes, what: str) -> None:
    """Say that work is used which has these descriptions, if it would not have them today."""
    today = code(own), metadata.version("jax")
    made = [(each.get("code"), each.get("versions", {}).get("jax")) for each in stored]
    if others := [each for each, by in zip(stored, made, strict=True) if by != today]:
        commits = {each.get("commit") or "unknown" for each in others}
        log.warning(
            "%d of %s were computed by other code than this (commit %s, JAX %s). --recompute "
            "computes them anew.",
            len(others),
            what,
            ", ".join(sorted(commits)),
            ", ".join(
                sorted({each.get("versions", {}).get("jax") or "unknown" for each in others})
            ),
        )


def describe(own: bytes = b"") -> dict[str, Any]:
    import jax

    device, usable = jax.devices()[0].device_kind, len(cores.usable())
    return {
        "versions": {"python": platform.python_version(), "repro": repro.__version__}
        | {package: metadata.version(package) for package in _PACKAGES},
        "device": f"{jax.device_count()} × {device}, {platform.machine()}, cores: {usable}",
        "commit": commit(),
        "code": code(own),
    }


def origin(part: str, described: dict[str, Any]) -> dict[str, Any]:
    """An entry of `Result.origins`."""
    return {
        "part": part,
        **{key: described.get(key) for key in ("code", "commit")},
        "jax": described.get("versions", {}).get("jax"),
        **{key: described.get(key) for key in ("device", "seconds")},
    }


def shared(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """What the descriptions of all parts agree on. Anything else is "several"."""

    def common(values: list[Any]) -> object:
        if all(isinstance(value, dict) for value in values):
            return {key: common([value.get(key) for value in values]) for key in values[0]}
        return values[0] if values.count(values[0]) == len(values) else "several"

    return {
        key: common([p.get(key) for p in parts]) for key in ("versions", "device", "commit", "code")
    }
