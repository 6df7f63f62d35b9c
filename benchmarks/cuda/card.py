"""A card that is only described: programs compile for it, and none runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from repro._core import devices, xla
from repro._core.types import PyTree

ROOM = 0.75 * 16e9  # bytes; what JAX takes of a card of 16 GB


@cache
def h100() -> jax.Device:
    text = Path(__file__).with_name("h100.txtpb").read_text(encoding="utf-8")
    cards = topologies.get_topology_desc("h100", "cuda", target_config=text, topology="1x1x1")
    return cards.devices[0]


def _options(ours: dict[str, object]) -> dict[str, object]:
    """CUB's sort and Triton's products must ask a card, so XLA's sort and cuBLAS stand in."""
    cardless = {
        "xla_gpu_deviceless_cub_mode": "DEVICELESS_CUB_DISABLED",
        "xla_gpu_enable_cub_radix_sort": False,
        "xla_gpu_enable_triton_gemm": False,
    }
    return ours | {name: value for name, value in cardless.items() if xla._is_accepted(name, value)}


@contextmanager
def planning() -> Iterator[None]:
    """Work is cut and traced as for a GPU, though the CPU runs it."""
    jax.clear_caches()  # of traces for another device
    with patch.object(devices, "platform", lambda: "gpu"):
        yield


@contextmanager
def compiling() -> Iterator[None]:
    """The card is the one device, and has `ROOM` free. Nothing can be run meanwhile."""
    with patch.object(devices, "platform", lambda: "gpu"):
        options = _options(xla.repeatable_options())
    with (
        patch.object(devices, "in_use", lambda everywhere=False: [h100()]),
        patch.object(devices, "_free_bytes", lambda device: ROOM),
        patch.object(xla, "repeatable_options", options.copy),
    ):
        yield


def compiled(function: Callable[..., PyTree], *arguments: PyTree) -> jax.stages.Compiled:
    """As a user's own `jax.jit` would have it, without our options."""
    place = NamedSharding(Mesh(np.array([h100()]), ("card",)), PartitionSpec())
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=place), arguments
    )
    return jax.jit(function, out_shardings=place).lower(*shapes).compile(_options({}))


def racing_scatters(program: jax.stages.Compiled) -> list[str]:
    """Those that may add several floats to one place, in the order that the threads arrive."""
    found = re.findall(r"= \(?f\d+\[.* scatter\(.*", program.as_text() or "")
    return [each for each in found if "unique_indices=true" not in each]
