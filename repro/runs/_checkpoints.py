"""The latest state of a long run, kept through Orbax."""

from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp


class Checkpoints:
    """Saves a pytree of fixed shapes step by step. With `folder=None` it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = folder and ocp.CheckpointManager(folder.absolute(), options=options)

    def restore(self, fresh: Any) -> tuple[int, Any]:
        """The last saved step and its state, or 0 and `fresh`."""
        if not self._manager or (step := self._manager.latest_step()) is None:
            return 0, fresh
        return step, self._manager.restore(step, args=ocp.args.StandardRestore(fresh))

    def save(self, step: int, state: Any) -> None:
        if self._manager:
            self._manager.save(step, args=ocp.args.StandardSave(state))
