"""The cells of a grid, or the runs of a sweep, as one dataset."""

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from repro.errors import InputError
from repro.runs import _attributes, _axes

if TYPE_CHECKING:
    import xarray as xr


def require_joinable(cells: "Collection[xr.Dataset]", axes: Collection[str]) -> None:
    if taken := {name for cell in cells for name in [*cell.variables, *cell.dims]} & {*axes}:
        raise InputError(f"{taken.pop()} names both an axis of the grid and an array. Rename one.")
    for dim in {dim for cell in cells for dim in cell.indexes}:
        first, *others = own = [cell.indexes[dim] for cell in cells if dim in cell.indexes]
        if not (all(map(first.equals, others)) or all(each.is_unique for each in own)):
            raise InputError(
                f"The coordinates of {dim} differ between the points, and some are repeated, so "
                "they cannot be lined up. Drop the repeats with np.unique, or store them as an "
                "array with another name than its axis."
            )


def _alignable(cells: "list[xr.Dataset]") -> "list[xr.Dataset]":
    """The cells, with coordinates by which axes of unequal length can lie side by side."""
    for dim in {dim for cell in cells for dim in cell.dims}:
        own = {i: cell[dim].values for i, cell in enumerate(cells) if dim in cell.dims}
        if all(np.array_equal(values, next(iter(own.values()))) for values in own.values()):
            continue
        if (every := np.unique(np.concatenate(list(own.values())))).dtype.kind == "f":
            # Two machines may round the same grid differently.
            every = every[np.r_[True, ~np.isclose(every[1:], every[:-1], 1e-13, 0)]]
            own = {i: every[np.searchsorted(every, v, "right") - 1] for i, v in own.items()}
        cells = [
            cell.assign_coords({dim: (dim, own[i], cell[dim].attrs)}) if i in own else cell
            for i, cell in enumerate(cells)
        ]
    return cells


def _holders(cell: "xr.Dataset") -> dict[str, dict]:
    """Each dict of attributes, under what its keys are prefixed with as coordinates."""
    return {"": cell.attrs} | {f"{name}_": each.attrs for name, each in cell.variables.items()}


def _varying_attributes(cells: "list[xr.Dataset]") -> dict[tuple[str, str], list[object]]:
    """For each attribute in which the cells differ, its value in each: a number or a text."""
    holders, found = list(map(_holders, cells)), {}
    names = {(at, key): None for each in holders for at, own in each.items() for key in own}
    for prefix, key in names:
        given = [each.get(prefix, {}).get(key) for each in holders]
        texts = [json.dumps(_attributes.encoded(value)) for value in given]
        if (
            key == _axes.MASKED
            or len({t for t, h in zip(texts, holders, strict=True) if prefix in h}) == 1
        ):
            continue
        if all(isinstance(value, int | float | np.number | None) for value in given):
            found[prefix, key] = [np.nan if value is None else value for value in given]
        else:
            pairs = zip(given, texts, strict=True)
            found[prefix, key] = [v or "" if isinstance(v, str | None) else t for v, t in pairs]
    return found


def _with_attributes(
    whole: "xr.Dataset", cells: "Mapping[tuple, xr.Dataset]", axes: Mapping[str, Sequence]
) -> "xr.Dataset":
    for (prefix, key), each in _varying_attributes(list(cells.values())).items():
        name, at = f"{prefix}{key}", dict(zip(cells, each, strict=True))
        while name in whole.variables or name in whole.dims:
            name += "_attribute"
        lacking = "" if isinstance(each[0], str) else np.nan
        flat = [at.get(place, lacking) for place in itertools.product(*axes.values())]
        _holders(whole)[prefix].pop(key, None)
        whole.coords[name] = list(axes), np.reshape(flat, [len(v) for v in axes.values()])  # type: ignore[arg-type]
    return whole


def _paddable(cells: "list[xr.Dataset]") -> "list[xr.Dataset]":
    """xarray would pad bfloat16 and its like as objects, and float32 holds them exactly."""
    return [
        cell.assign(
            {k: v.astype(np.float32) for k, v in cell.items() if _axes.is_extension(v.dtype)}
        )
        for cell in cells
    ]


def _with_all_axes(cells: "list[xr.Dataset]") -> "list[xr.Dataset]":
    """xarray joins no cells of which some lack an axis, so those get it with no entries."""
    known = {dim: index[:0] for cell in cells for dim, index in cell.indexes.items()}
    return [
        cell.assign_coords({dim: empty for dim, empty in known.items() if dim not in cell.dims})
        for cell in cells
    ]


def stacked(cells: "Mapping[tuple, xr.Dataset]", axes: Mapping[str, Sequence]) -> "xr.Dataset":
    """The cells as one dataset, with the grid's axes in front. What no cell has is NaN."""
    import xarray as xr

    def joined(own: "dict[tuple, xr.Dataset]", depth: int) -> "xr.Dataset":
        if depth == len(axes):
            return next(iter(own.values()))
        dim, values = list(axes.items())[depth]
        rows = {v: {p: cell for p, cell in own.items() if p[depth] == v} for v in values}
        found = {value: joined(row, depth + 1) for value, row in rows.items() if row}
        whole = xr.concat(
            found.values(),
            dim,
            data_vars="all",
            coords="different",
            compat="equals",
            join="outer",
            combine_attrs="drop_conflicts",
        )
        return whole.assign_coords({dim: list(found)}).reindex({dim: list(rows)})

    if not cells:
        return xr.Dataset(coords={dim: list(values) for dim, values in axes.items()})
    require_joinable(cells.values(), axes)
    ready = _with_all_axes(_paddable(_alignable(list(cells.values()))))
    whole = joined(dict(zip(cells, ready, strict=True)), 0)
    for name in whole.data_vars:
        own = {cell[name].dtype for cell in cells.values() if name in cell}
        if len(own) == 1 and _axes.is_extension(dtype := own.pop()):
            whole[name] = whole[name].astype(dtype)
    return _with_attributes(whole, cells, axes)
