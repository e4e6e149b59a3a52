"""The files of a dominant-state search."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd

from simplerobust.core.flex.estimator import DominantState
from simplerobust.core.flex.graph import diffusion_map, nearest_neighbour_graph
from simplerobust.core.flex.landscape import FlexOptions, Landscape
from simplerobust.core.particles import Poses, spread_rows
from simplerobust.core.refine.assembly import Assembly, assemble
from simplerobust.core.types import Array
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs.inputs import Inputs
from simplerobust.jobs.maps import write_assembly
from simplerobust.jobs.run import Run
from simplerobust.jobs.settings import DominantSettings


def flex_options(settings: DominantSettings) -> FlexOptions:
    s = settings
    return FlexOptions(s.max_modes, s.flex_resolution, s.k_nn, s.view_balance, s.preimage_ndim, s.seed)


def _particle_table(half: int, rows: Array, landscape: Landscape, modes: int) -> pd.DataFrame:
    basins, numbers = landscape.basins, rows + 1
    table = {"particle": numbers, "half": half, "proj_bin": landscape.bins + 1}
    for name, values in (("z", landscape.coordinates), ("raw_z", landscape.estimates)):
        table |= {f"{name}{q + 1}": values[:, q] if q < values.shape[1] else np.nan for q in range(modes)}
    return pd.DataFrame(table).assign(
        density=basins.density,
        basin=basins.labels + 1,
        selected=landscape.members.astype(int),
        view_weight=landscape.view_weights,
        regression_weight=landscape.weights.regression_weights,
        responsibility=landscape.weights.responsibilities,
        parent=numbers[basins.parent],
        peak_particle=numbers[basins.peaks[basins.labels]],
    )


def _basin_rows(half: int, rows: Array, landscape: Landscape) -> list[dict[str, Any]]:
    basins, table = landscape.basins, []
    for basin, peak in enumerate(basins.peaks):
        members = np.flatnonzero(basins.labels == basin)
        members = members if len(members) else np.array([peak])
        views, weights, points = (
            np.bincount(landscape.bins[members]),
            landscape.view_weights[members],
            landscape.coordinates[members],
        )
        table.append({
            "half": half,
            "basin": basin + 1,
            "selected": int(basin == basins.selected),
            "peak_particle": int(rows[peak]) + 1,
            "raw_mass": basins.raw_mass[basin],
            "raw_fraction": basins.raw_mass[basin] / len(rows),
            "view_mass": basins.view_mass[basin],
            "view_fraction": basins.view_mass[basin] / basins.view_mass.sum(),
            "occupied_views": np.count_nonzero(views),
            "max_view_fraction": views.max() / len(members),
            "neff_view": weights.sum() ** 2 / np.square(weights).sum(),
            "peak_density": basins.density[peak],
            # Under squared distances, the medoid is the member nearest to the mean.
            "medoid_particle": int(rows[members[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]]) + 1,
        })  # fmt: skip
    return table


def _half_summaries(state: DominantState, options: FlexOptions, field_angstrom: float) -> list[dict[str, Any]]:
    halves: list[dict[str, Any]] = [
        {"modes": int(t.kept.sum()), "mode_strength": t.strength.round(3), "mode_significance": t.significance.round(2)}
        for t in state.tests
    ]
    for half, landscape in zip(halves, state.landscapes, strict=False):
        sample = spread_rows(landscape.graph.size, 400)
        graph = nearest_neighbour_graph(landscape.coordinates[sample], options.k_nn)
        half |= {
            "flex_resolution_angstrom": round(field_angstrom / landscape.radius, 2),
            "components": len(landscape.population.shares),
            "view_bins": int(landscape.bins.max()) + 1,
            "graph_edges": len(landscape.graph.edges),
            "graph_bandwidth": landscape.graph.bandwidth,
            "diffusion_eigenvalues": diffusion_map(graph, landscape.view_weights[sample], 8)[0].round(5),
            "regression_bandwidth": landscape.weights.bandwidth,
            "regression_slopes": landscape.weights.first.shape[1] - 1,
            "effective_particles": round(landscape.weights.effective_size, 1),
        }
    return [{key: np.asarray(value).tolist() for key, value in half.items()} for half in halves]


def write_artifacts(
    run: Run, inputs: Inputs, state: DominantState, options: FlexOptions, iteration: int
) -> dict[str, Any]:
    """The record of one search, whether or not it was accepted. Returns its summary."""
    stem, particles = f"flex_dominant_iter{iteration:03d}", inputs.file.particles
    halves = list(zip((1, 2), inputs.file.halves, state.landscapes, strict=False))
    basins = [row for half in halves for row in _basin_rows(*half)]
    if halves:
        modes = max(landscape.coordinates.shape[1] for landscape in state.landscapes)
        members = pd.concat([_particle_table(*half, modes) for half in halves]).sort_values("particle")
        for name, table in (("particles", members), ("basins", pd.DataFrame(basins))):
            table.to_csv(run.staging / f"{stem}_{name}.txt", sep="\t", index=False, float_format="%.6g", na_rep="nan")
    for name, half in zip(("even", "odd"), [] if state.fallback else state.halves[::-1], strict=False):
        write_mrc(
            run.staging / f"{stem}_{name}_unfil.mrc", half, particles.pixel_size, "dominant state, model-selected"
        )
    summary = {
        "iteration": iteration,
        "status": "fallback" if state.fallback else "accepted",
        "fallback_reason": state.fallback and state.fallback.code,
        "explanation": state.fallback and state.fallback.value,
        "halves": _half_summaries(state, options, particles.field_angstrom),
        "compatibility": state.measured,
    }
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in (summary | vars(options)).items()]
    (run.staging / f"{stem}_summary.txt").write_text("".join(lines), encoding="utf-8")
    return summary | {"basins": basins}


def write_dominant(
    run: Run, inputs: Inputs, state: DominantState, found: dict[str, Any], standard: Assembly, poses: Poses | None
) -> None:
    """The dominant map and its particles; after a fallback, the standard map and all particles.

    `found` is what `write_artifacts` returned for `state`.
    """
    file = inputs.file
    assembly, rows, share = standard, np.arange(len(file.table)), 1.0
    label = f"fallback to all particles ({found['fallback_reason']})"
    if not state.fallback:
        label = "dominant state, model-selected"
        assembly = assemble(state.halves, standard.pixel_size, standard.diameter)
        chosen = [half[landscape.members] for half, landscape in zip(file.halves, state.landscapes, strict=True)]
        rows, share = np.sort(np.concatenate(chosen)), float(np.mean([half.share for half in state.landscapes]))
    file.write(run.staging / "dominant_particles.star", poses, rows)
    run.summary |= {key: found[key] for key in ("status", "fallback_reason")}
    details = {key: value for key, value in found.items() if key not in run.summary}
    maps = write_assembly(run, assembly, "dominant", "dominant_", label)
    run.summary["dominant"] = (
        {"label": label, "particles": len(rows), "view_balanced_share": round(share, 4)} | details | maps
    )
