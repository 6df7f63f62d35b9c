"""Prints the tables of docs/batches.md."""

from benchmarks.cuda import kernels, trainings
from repro._core import xla

print(
    "| training | runs at once | their GB | GFLOP in a gradient of one |",
    "| --- " * 4 + "|",
    sep="\n",
)
for case in trainings.CASES:
    training = trainings.planned(case)
    size, work = xla.needed_bytes(training.compiled(training.together)), training.operations()
    runs = f"{training.together} of {len(training.tasks.x)}"
    print(f"| {case} | {runs} | {size / 1e9:.2g} | {float(f'{work / 1e9:.2g}'):g} |", flush=True)

print("\n| work | GB of its largest program |", "| --- " * 2 + "|", sep="\n")
for case in kernels.CASES:
    print(
        f"| {case} | {max(map(xla.needed_bytes, kernels.programs(case))) / 1e9:.2g} |", flush=True
    )
