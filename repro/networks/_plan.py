"""How a network is run on the device at hand. Nothing else in `networks` asks which one that is."""

from dataclasses import dataclass

from repro._core import devices
from repro.networks._program.sizes import Sizes


@dataclass(frozen=True)
class Plan:
    """Blocks are counted in elements. The defaults are those of an accelerator."""

    is_on_host: bool = False
    is_stepwise: bool = False  # the loop runs in Python, around compiled steps
    splits_batches: bool = False  # among all devices, which otherwise take a run each
    keeps_to_one_core: bool = False
    rows_block: int = 2**25  # of the widest layer, in a prediction
    layer_block: int = 2**26  # of one wide layer's activations
    long_layer_block: int = 2**26  # the same, if the layer has many such blocks
    features_block: int = 2**25  # of all layers, for the gradients of single examples
    covariance_block: int = 2**24  # of a layer's covariances, in a kernel at infinite width
    covariance_tile: int = 2**26  # of the largest covariances in one call
    rows_for_the_line: int = 32  # fewer take less work in a plain layer than in a sort
    precision: str = "highest"
    unrolled_stages: int = 1  # of an integrator


def plan(sizes: Sizes | None = None, runs: int = 1, rows_per_step: int = 1) -> Plan:
    """For so many runs of a network. Without sizes, it has only what the device decides."""
    sizes, platform = sizes or Sizes(), devices.platform()
    if platform != "cpu":
        has_several = len(devices.in_use(everywhere=True)) > 1
        # A GPU asks the host after each turn of a loop whose length is not fixed.
        stages = 8 if platform == "gpu" else 1
        return Plan(
            rows_block=max(2**20, Plan.rows_block // runs),  # runs side by side share it
            splits_batches=sizes.convolves and runs == 1 and has_several,
            unrolled_stages=stages,
        )
    return Plan(
        is_on_host=True,
        # A stepwise run cannot go beside another, so it takes all devices.
        is_stepwise=sizes.convolves,
        splits_batches=sizes.convolves,
        keeps_to_one_core=rows_per_step * sizes.widest_layer <= 2**21 and sizes.parameters <= 2**19,
        rows_block=2**21 if sizes.convolves else 2**17,
        layer_block=2**16,  # it stays in the L2 cache
        long_layer_block=2**19,  # XLA shares an operation of this size among the cores
        features_block=2**22,
        covariance_block=2**15,
        covariance_tile=2**22,
        rows_for_the_line=4,  # for fewer, it beats only the blocks
        precision="default",  # a CPU multiplies in full precision anyway, and faster if not told to
    )
