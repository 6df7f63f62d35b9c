"""Arrays with named axes: xarray's datasets, from plain values."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from repro.errors import InputError
from repro.runs import _attributes

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# A dataset, or for each name an array, a DataArray or a pair such as ("draw n", array).
Arrays: TypeAlias = Mapping[Any, Any]
MASKED = "masked_dtype"  # the attribute of an array that has NaN in place of its masked entries


def is_extension(dtype: np.dtype) -> bool:
    """Whether it is a type that NumPy's files do not know, such as JAX's bfloat16."""
    return dtype.isbuiltin == 2


def _unmasked(name: str, given: np.ma.MaskedArray) -> np.ndarray:
    if given.dtype.kind in "biufc":
        floats = given.astype(np.result_type(given.dtype, np.float16))
        if np.ma.allequal(floats.astype(given.dtype), given) or given.dtype.kind in "fc":
            return np.ma.filled(floats, np.nan)
    raise InputError(
        f"{name} is masked, and floats cannot hold its values. Store its data and its mask as two "
        "arrays."
    )


def values_of(variable: "xr.Variable") -> np.ndarray:
    """The array as it was given."""
    if (dtype := variable.attrs.get(MASKED)) is None:
        return variable.values
    mask, whole = np.isnan(variable.values), np.nan_to_num(variable.values)
    # What was computed from it, as a mean is, has inherited the attribute.
    is_whole = np.dtype(dtype).kind in "biu" and (whole == whole.astype(dtype)).all()
    return np.ma.masked_array(whole.astype(dtype) if is_whole else variable.values, mask)


def _is_pair(value: object) -> bool:
    if not (isinstance(value, tuple) and len(value) == 2 and not isinstance(value[1], str)):
        return False
    dims = value[0]
    return isinstance(dims, str) or (
        isinstance(dims, tuple | list) and all(isinstance(dim, str) for dim in dims)
    )


def _variable(name: str, value: Any) -> object:  # noqa: ANN401
    if hasattr(value, "dims"):
        return value
    dims, value = value if _is_pair(value) else (None, value)
    if isinstance(value, list | tuple) and any(map(np.ma.isMaskedArray, value)):
        value = np.ma.stack(value)
    if dims is None:
        dims = [f"{name}_axis_{axis}" for axis in range(np.ndim(value))]
    dims = dims.split() if isinstance(dims, str) else dims
    if np.ma.isMaskedArray(value):
        return dims, _unmasked(name, value), {MASKED: value.dtype.name}
    return dims, np.asarray(value)


def plain_values(name: object, variable: "xr.Variable") -> np.ndarray:
    """The values in a type that is stored without a pickle."""
    values = np.asarray(variable.values)
    if values.dtype.kind in "OT" and all(isinstance(item, str) for item in values.flat):
        return values.astype(object).astype(str)
    if values.dtype.hasobject or not isinstance(name, str):
        raise InputError(
            f"{name!r} is not a plain array under a text name, and results hold no pickles. Give "
            "numbers or texts, in rows of equal length."
        )
    return values


def dataset_of(arrays: Arrays) -> "xr.Dataset":
    """A checked copy. An array that is named like its one axis gives that axis's coordinates."""
    import xarray as xr

    if isinstance(arrays, xr.DataArray):
        arrays = arrays.to_dataset(name=arrays.name or "value")
    if not isinstance(arrays, Mapping):
        raise InputError(f"Expected a dataset, or a dict of arrays; got {type(arrays).__name__}.")
    try:
        if not isinstance(arrays, xr.Dataset):
            arrays = xr.Dataset({name: _variable(name, value) for name, value in arrays.items()})
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"These arrays and axes do not fit together: {error}") from None
    for name, variable in arrays.variables.items():
        plain_values(name, variable)
        _attributes.encoded(variable.attrs)
    _attributes.encoded(arrays.attrs)
    return arrays.copy(deep=True)


def with_sections(main: Arrays, **sections: "Arrays | None") -> "xr.Dataset":
    """Put several measurements, which have axes of their own, into one dataset.

    Args:
        main: The arrays that keep their names.
        **sections: Further ones. Their arrays and axes get the section's name in front, and
            `Result.section` gives them back. None is left out.

    Returns:
        The dataset.

    Example:
        >>> from repro.runs import with_sections
        >>> dict(with_sections({"risk": ("n", [2, 1])}, wide={"risk": ("n", [3])}).sizes)
        {'n': 2, 'wide_n': 1}
    """
    whole = dataset_of(main)
    for name, arrays in sections.items():
        if arrays is not None:
            own = dataset_of(arrays)
            whole = whole.merge(own.rename({k: f"{name}_{k}" for k in {*own.variables, *own.dims}}))
            whole = whole.assign_attrs({f"{name}_{k}": value for k, value in own.attrs.items()})
    return whole


def section(whole: "xr.Dataset", name: str) -> "xr.Dataset":
    prefix = f"{name}_"
    own = whole[[key for key in whole.data_vars if str(key).startswith(prefix)]]
    attributes = whole.attrs.items()
    own.attrs = {k: v for k, v in attributes if not str(k).startswith(prefix)} | {
        k.removeprefix(prefix): v for k, v in attributes if str(k).startswith(prefix)
    }
    return own.rename(
        {
            k: k.removeprefix(prefix)
            for k in map(str, {*own.variables, *own.dims})
            if k.startswith(prefix)
        }
    )


def table(dataset: "xr.Dataset", names: Sequence[str]) -> "pd.DataFrame":
    """A row for each number, with a column for each axis."""
    import pandas as pd

    def rows(name: str) -> "pd.DataFrame":
        array, columns = dataset[name], {}
        for dim, index in zip(map(str, array.dims), np.indices(array.shape), strict=True):
            column = dim.removeprefix(f"{name}_") if dim.startswith(f"{name}_axis_") else dim
            column += "_" * (column in ("array", "value"))
            columns[column] = pd.array(array[dim].values[index.ravel()])
        return pd.DataFrame({"array": name, **columns, "value": array.values.ravel()})

    whole = pd.concat(map(rows, names), ignore_index=True)
    return whole[[*whole.columns.drop("value"), "value"]]
