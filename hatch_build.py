"""Puts the stored arrays into the wheel, so that an installed package can show every figure."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StoredResults(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":  # it reads them from the checkout
            return
        for file in Path(self.root).glob("figures/*/*.npz"):
            build_data["force_include"][str(file)] = f"repro/_stored/{file.parent.name}/{file.name}"
