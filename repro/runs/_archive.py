"""A dataset and a header of JSON in one .npz, with no pickles.

The header is the zip's comment or, if it is too long for that, a member. So a crash cannot pair one
run's arrays with another's settings. Formats 1 and 2 hold arrays without axes. Format 4 adds
the types of attributes, and "dtypes" for arrays such as bfloat16, which are stored as their bits.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from repro._core import files
from repro.errors import DataError
from repro.runs import _attributes, _axes

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 4
_LONGEST_COMMENT = 2**16 - 1
_LONG_HEADER = "header.json"
_HEADER_TYPES = {"config": dict, "note": str, "environment": dict}


class AbsentError(DataError):
    """No result is stored there."""


class DamagedError(DataError):
    """What is stored there is no result of any release."""


def write(target: Path, header: dict[str, Any], dataset: "xr.Dataset") -> None:
    variables = dataset.variables
    attributes = {"": dataset.attrs} | {str(name): each.attrs for name, each in variables.items()}
    arrays = {name: _axes.plain_values(name, each) for name, each in variables.items()}
    text = json.dumps(
        {
            "format": FORMAT,
            **header,
            "axes": {name: variable.dims for name, variable in variables.items()},
            "coordinates": list(dataset.coords),
            "attributes": {
                name: _attributes.encoded(own) for name, own in attributes.items() if own
            },
            "dtypes": {k: v.dtype.name for k, v in arrays.items() if _axes.is_extension(v.dtype)},
        },
        default=lambda number: number.tolist(),
    )
    with (
        files.replacing(target) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, array in arrays.items():
            bits = array.view(f"u{array.itemsize}") if _axes.is_extension(array.dtype) else array
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, bits, allow_pickle=False)
        if len(text) > _LONGEST_COMMENT:
            archive.writestr(_LONG_HEADER, text)
            text = json.dumps({"format": FORMAT})
        archive.comment = text.encode()


@contextmanager
def _opened(source: Path, remedy: str) -> Iterator[tuple[dict[str, Any], np.lib.npyio.NpzFile]]:
    try:
        with np.load(source, allow_pickle=False) as archive:
            header = json.loads(archive.zip.comment)
            if header["format"] > FORMAT:
                raise DataError(
                    f"{source} has format {header['format']}, of a later release. Upgrade."
                )
            header = json.loads(archive[_LONG_HEADER]) if _LONG_HEADER in archive else header
            if not all(isinstance(header[key], kind) for key, kind in _HEADER_TYPES.items()):
                raise ValueError
            yield header, archive
    except (FileNotFoundError, NotADirectoryError):
        raise AbsentError(f"{source} does not exist. {remedy}") from None
    except PermissionError:
        raise DataError(f"{source} may not be read. Ask its owner for permission.") from None
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise DamagedError(f"{source} is damaged. {remedy}") from None


def header(source: Path, remedy: str = "") -> dict[str, Any]:
    with _opened(source, remedy) as (found, _):
        return found


def read(source: Path, remedy: str) -> tuple[dict[str, Any], _axes.Arrays]:
    """The header, and a dataset or else the plain arrays of an earlier format."""
    with _opened(source, remedy) as (header, archive):
        arrays = {name: archive[name] for name in archive if name != _LONG_HEADER}
        if header["format"] < 3:
            return header, arrays
        for name, dtype in header.get("dtypes", {}).items():
            import ml_dtypes

            arrays[name] = arrays[name].view(getattr(ml_dtypes, dtype))
        named = {name: (dims, arrays[name]) for name, dims in header["axes"].items()}
        dataset = _axes.dataset_of(named).set_coords(header["coordinates"])
        for name, attributes in header["attributes"].items():
            typed = _attributes.decoded(attributes) if header["format"] > 3 else attributes
            (dataset[name] if name else dataset).attrs.update(typed)
        return header, dataset
