"""How each state's particles are spread over optics groups, micrographs and defocus."""

from typing import Any

import numpy as np

from simplerobust.core.types import Array
from simplerobust.formats.particles import ParticleFile

_MOST_BINS, _DEFOCUS_BINS, _FEWEST_IN_BIN = 150, 12, 40


def shares_by_source(file: ParticleFile, state: Array, count: int) -> dict[str, Any]:
    """`state` numbers each particle's from zero, and is `count` for the rest. Sources are numbered from one."""
    particles, bins = file.particles, int(np.clip(len(state) // _FEWEST_IN_BIN, 1, _MOST_BINS))
    micrograph = np.zeros(len(state), int) if particles.micrograph is None else particles.micrograph
    defocus = np.broadcast_to(file.table.get("rlnDefocusU", 0), len(state)).astype(float) / 1e4

    def whole(numbers: Array) -> tuple[Array, Array]:
        return numbers + 1, np.unique(np.linspace(0, numbers.max() + 1, bins + 1).round()) + 0.5

    edges = np.unique(np.quantile(defocus, np.linspace(0, 1, min(bins, _DEFOCUS_BINS) + 1)))
    sources = {"optics_group": whole(particles.optics_group), "micrograph": whole(micrograph)}
    sources["defocus"] = defocus, edges if len(edges) > 1 else edges + np.array([-0.1, 0.1])
    return {
        kind: {
            "edges": edges.round(4),
            "counts": np.histogram2d(state, values, [np.arange(count + 2), edges])[0].astype(int),
        }
        for kind, (values, edges) in sources.items()
    }
