"""Which code of ours is running."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
