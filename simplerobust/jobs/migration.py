"""Going on from the checkpoint of release 0.1.0, which split the half sets otherwise.

It kept uneven halves, and did not know two picks of one molecule unless their coordinates were equal.
"""

from typing import Any

import numpy as np

from simplerobust.core.types import Array
from simplerobust.formats.half_sets import first_half_sets
from simplerobust.formats.particle_tables import Columns, read_particle_tables
from simplerobust.formats.particles import ParticleFile


def in_todays_halves(state: dict[str, Any], file: ParticleFile) -> dict[str, Any]:
    """A refinement's state, with each particle's poses moved to the half that it now belongs to."""
    if "centres" in state["halves"][0]:
        return state
    tables = read_particle_tables(file.path)
    then = first_half_sets(Columns(file.path, tables["particles"], tables.get("optics")), file.stacks.identities())
    place = np.argsort(np.argsort(then, kind="stable"))  # of each particle in the two halves, one after the other
    first, second = state["halves"]
    took_part = np.concatenate([np.isin(np.arange(len(half["lost"])), half["rows"]) for half in (first, second)])

    def moved(half: dict[str, Any], rows: Array) -> dict[str, Any]:
        def own(one: Array, other: Array) -> Array:
            return np.concatenate([one, other])[place[rows]]

        candidates = {name: own(values, second["candidates"][name]) for name, values in first["candidates"].items()}
        rest = {"lost": own(first["lost"], second["lost"]), "rows": np.flatnonzero(took_part[place[rows]])}
        return half | rest | {"candidates": candidates, "centres": np.zeros((len(rows), 2), np.float32)}

    halves = [moved(half, rows) for half, rows in zip(state["halves"], file.halves, strict=True)]
    if np.array_equal(np.flatnonzero(then == 1), file.halves[0]):
        return state | {"halves": halves}
    everyone = state["count"] >= max(len(first["lost"]), len(second["lost"]))
    count = max(map(len, file.halves)) if everyone else min(state["count"], max(map(len, file.halves)))
    return state | {"halves": halves, "denoised": [None, None], "count": count}
