"""What the device can do at best: large matrix products, and a pass over memory."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from benchmarks.measure import Row, Work, measure

_SIDE, _LENGTH = 3_000, 50_000_000


def _product(dtype: str, n: int) -> Work:
    jax.config.update("jax_enable_x64", dtype == "float64")
    a = jnp.ones((n, n), dtype)
    return lambda: jnp.matmul(a, a, precision="highest")


def _stream(n: int) -> Work:
    held, negate = [jnp.ones(n, jnp.float32)], jax.jit(jnp.negative, donate_argnums=0)

    def work() -> jax.Array:
        held[0] = negate(held[0])
        return held[0][0]

    return work


class Limits(NamedTuple):
    flops: dict[str, float]
    bandwidth: float

    def seconds(self, row: Row) -> float:
        return max(row.flops / self.flops[row.dtype], row.traffic / self.bandwidth)

    def __str__(self) -> str:
        rates = ", ".join(f"{rate / 1e9:,.0f} Gflop/s in {t}" for t, rate in self.flops.items())
        return f"Limits: {rates}, {self.bandwidth / 1e9:,.0f} GB/s."


def limits(dtypes: set[str]) -> Limits:
    rates = {t: 2 * _SIDE**3 / measure(partial(_product, t), _SIDE).seconds for t in sorted(dtypes)}
    return Limits(rates, 8 * _LENGTH / measure(_stream, _LENGTH).seconds)
