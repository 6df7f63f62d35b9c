"""A stored result's claims, frozen, and judged again on a run with a fresh seed."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from repro._core import files
from repro.errors import InputError
from repro.runs import _archive
from repro.runs._claims import Claim, Status
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._result import Result
from repro.runs._storage import execute, store, views

LONGEST = 25 * 60  # seconds; `all` leaves out a figure that took longer


def replicate(
    experiment: Experiment, file: Path, out: Path, seed: int, force: bool, paths: dict[str, object]
) -> Result:
    """The stored result, with the second values. The second run itself goes to OUT/replication."""
    first = store.read(file, experiment)
    earlier = first.replication.get("seed")
    if seed == first.config.seed:
        raise InputError(f"{file} was computed with the seed {seed}. Give another --seed.")
    if earlier not in (None, seed) and not force:
        raise InputError(
            f"{file} was replicated with the seed {earlier}, and that outcome should stay. --force "
            "replaces it."
        )
    if earlier == seed and not force and all(claim.replication for claim in first.claims()):
        logging.getLogger("repro").info("%s is replicated already.", experiment.name)
        return first
    config, folder = first.config.changed(seed=seed, **paths), out / "replication"
    preset = first.environment.get("scale", "laptop").replace("custom", "paper")
    sources = Sources(experiment, config, out)
    if not experiment.is_ours and (other := sources.other_data(first.environment.get("sources"))):
        raise InputError(
            f"{file} was computed with other data in `{other[0]}`. Make that data the field's "
            "default, and run this command again."
        )
    second = execute.run_stored(experiment, preset, config, folder, sources)
    outcomes = {claim.name: claim for claim in second.claims()}
    (out / ".work").mkdir(exist_ok=True)
    with files.locked(out / ".work" / experiment.name):
        if store.read(file, experiment) != first:
            raise InputError(f"{file} was replaced meanwhile. Run this command again.")
        first.replication = {
            "seed": seed,
            "environment": second.environment,
            "claims": {
                claim.name: {
                    "expected": claim.expected,
                    "measured": again.measured if again else None,
                    "error": again.error if again else None,
                    "status": again.status if again else "undecided",
                }
                for claim in first.claims()
                for again in [outcomes.get(claim.name)]
            },
        }
        _archive.write(file, first.header(), first.dataset)
        views.save_record(first, file)
    return first


def tally(claims: Iterable[Claim]) -> str:
    """A sentence on how the claims fared with the fresh seed. It is empty if none was tried."""
    every = list(claims)
    again = [(claim.status, claim.replication) for claim in every if claim.replication]
    if not again:
        return ""
    seeds = " or ".join(map(str, sorted({second["seed"] for _, second in again})))
    others = Counter(second["status"] for first, second in again if second["status"] != first)
    changed = ", ".join(f'{others[each]} "{each}"' for each in get_args(Status) if others[each])
    return (
        f"Of the {len(every)} claims, {len(again)} were frozen and run again with the seed "
        f"{seeds}. {len(again) - others.total()} of those kept their status"
        + (f", and the others became {changed}." if changed else ".")
    )
