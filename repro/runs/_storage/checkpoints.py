"""The latest state of a long run, kept through Orbax."""

import glob
import tempfile
from pathlib import Path

import orbax.checkpoint as ocp

from repro._core.types import PyTree


class Checkpoints:
    """Saves a pytree of fixed shapes step by step, and keeps the latest.

    Args:
        folder: Where to keep it. With None, nothing is kept.

    Example:
        >>> from repro.runs import Checkpoints
        >>> Checkpoints(None).restore({"weights": 0.0})
        (0, {'weights': 0.0})
    """

    def __init__(self, folder: Path | None) -> None:
        if folder and glob.escape(str(folder.absolute())) != str(folder.absolute()):
            # Orbax would read *, ? and [ in the path as a pattern, so it gets a plainly named link.
            folder.mkdir(parents=True, exist_ok=True)
            self._links = tempfile.TemporaryDirectory()
            link = Path(self._links.name, "checkpoints")
            link.symlink_to(folder.absolute(), target_is_directory=True)
            folder = link
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = folder and ocp.CheckpointManager(folder.absolute(), options=options)

    def restore(self, fresh: PyTree) -> tuple[int, PyTree]:
        """The last saved step and its state, or 0 and `fresh`."""
        if not self._manager or (step := self._manager.latest_step()) is None:
            return 0, fresh
        return step, self._manager.restore(step, args=ocp.args.StandardRestore(fresh))

    def save(self, step: int, state: PyTree) -> None:
        """Keep this state in place of the last."""
        if self._manager:
            self._manager.save(step, args=ocp.args.StandardSave(state))
