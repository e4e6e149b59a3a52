"""The record of one search for the dominant state: its tables and its summary."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from simplerobust.core.flex.estimator import DominantState
from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.types import Array

_JUNK = -1


def fingerprint(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()[:16]


def _particle_table(half: int, rows: Array, landscape: Landscape, modes: int) -> pd.DataFrame:
    basins, numbers = landscape.basins, rows + 1
    table = {"particle": numbers, "half": half, "proj_bin": landscape.views + 1}
    for name, values in (("z", landscape.coordinates), ("raw_z", landscape.estimates)):
        table |= {f"{name}{q + 1}": values[:, q] if q < values.shape[1] else np.nan for q in range(modes)}
    return pd.DataFrame(table).assign(
        density=basins.density,
        basin=basins.labels + 1,
        selected=landscape.members.astype(int),
        view_weight=basins.view_weights,
        regression_weight=landscape.weights.regression_weights,
        responsibility=landscape.weights.responsibilities,
        parent=numbers[basins.parent],
        peak_particle=np.where(basins.labels == _JUNK, 0, numbers[basins.peaks[basins.labels]]),
    )


def _write_particles(path: Path, table: pd.DataFrame) -> None:
    """By Arrow, which formats numbers much faster than pandas. Its own header would have quotes."""
    columns = {name: values.to_numpy(np.float32 if values.dtype.kind == "f" else int) for name, values in table.items()}
    with path.open("wb") as file:
        file.write("\t".join(table.columns).encode() + b"\n")
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, delimiter="\t"))


def _basin_row(rows: Array, landscape: Landscape, basin: int) -> dict[str, Any]:
    """Junk is described like a basin, with its densest member as its peak."""
    basins, components = landscape.basins, landscape.graph.components
    members, probability = np.flatnonzero(basins.labels == basin), basins.probability_of(basin)
    peak = members[basins.density[members].argmax()] if basin == _JUNK else basins.peaks[basin]
    members = members if len(members) else np.array([peak])
    views, weights, points = np.bincount(landscape.views[members]), basins.view_weights[members], landscape.coordinates
    # Under squared distances, the medoid is the member nearest to the mean.
    medoid = members[np.square(points[members] - points[members].mean(axis=0)).sum(axis=1).argmin()]
    radii = np.quantile(np.linalg.norm(points[members] - points[peak], axis=1), [0.5, 0.9])
    return {
        "basin": basin + 1,
        "selected": int(basin == basins.selected),
        "peak_particle": int(rows[peak]) + 1,
        "raw_mass": probability.sum(),
        "raw_fraction": probability.mean(),
        "view_mass": probability @ basins.view_weights,
        "view_fraction": probability @ basins.view_weights / len(rows),
        "view_fraction_error": basins.share_error(basin),
        "occupied_views": np.count_nonzero(views),
        "occupied_view_fraction": np.count_nonzero(views) / (landscape.views.max() + 1),
        "max_view_fraction": views.max() / len(members),
        "neff_view": weights.sum() ** 2 / np.square(weights).sum(),
        "peak_density": basins.density[peak],
        "medoid_particle": int(rows[medoid]) + 1,
        "peak_to_medoid": np.linalg.norm(points[peak] - points[medoid]),
        "radius_50": radii[0],
        "radius_90": radii[1],
        "component": int(components[peak]) + 1,
        "component_mass": np.count_nonzero(components == components[peak]),
    }


def _half_summary(landscape: Landscape, field_angstrom: float) -> dict[str, Any]:
    graph, basins, weights = landscape.graph, landscape.basins, landscape.weights
    return landscape.details | {
        "flex_resolution_angstrom": round(field_angstrom / landscape.radius, 2),
        "view_bins": landscape.views.max() + 1,
        "graph_nodes": graph.size,
        "graph_edges": len(graph.edges),
        "graph_components": graph.components.max() + 1,
        "graph_bandwidth": graph.bandwidth,
        "selected_basin": basins.selected + 1,
        "selected_by": basins.choice[1],
        "raw_fraction": basins.raw_mass[basins.selected] / graph.size,
        "view_fraction": landscape.share,
        "regression_bandwidth": weights.bandwidth,
        "regression_slopes": weights.first.shape[1] - 1,
        "regression_condition": weights.condition,
        "effective_particles": round(weights.effective_size, 1),
        "embedding_fingerprint": fingerprint(landscape.coordinates),
        "basin_fingerprint": fingerprint(basins.labels, weights.second),
    }


def write_artifacts(
    stem: Path, state: DominantState, half_rows: list[Array], field_angstrom: float, provenance: dict[str, Any]
) -> dict[str, Any]:
    """Write the tables and the summary, whether or not the state was accepted, and return the run summary's part."""
    found = list(zip((1, 2), half_rows, state.landscapes, strict=False))
    basins = [
        {"half": half} | _basin_row(rows, landscape, basin)
        for half, rows, landscape in found
        for basin in [*range(len(landscape.basins.peaks)), *[_JUNK] * int(_JUNK in landscape.basins.labels)]
    ]
    modes = max((landscape.coordinates.shape[1] for landscape in state.landscapes), default=0)
    particles = [_particle_table(*half, modes) for half in found] or [
        pd.DataFrame({"particle": rows + 1, "half": half, "selected": 1}) for half, rows in enumerate(half_rows, 1)
    ]
    _write_particles(Path(f"{stem}_particles.txt"), pd.concat(particles).sort_values("particle"))
    table = pd.DataFrame(basins or {"basin": []})
    table.to_csv(f"{stem}_basins.txt", sep="\t", index=False, float_format="%.6g", na_rep="nan")

    halves: list[dict[str, Any]] = [{}, {}]
    for half, test in zip(halves, state.tests, strict=False):
        half |= {"modes": test.kept.sum(), "mode_strength": test.strength.round(3)}
        half |= {"mode_significance": test.significance.round(2), "nuisances": list(test.nuisances)}
    for half, landscape in zip(halves, state.landscapes, strict=False):
        half |= _half_summary(landscape, field_angstrom)
    summary = {
        "status": "fallback" if state.fallback else "accepted",
        "fallback_reason": state.fallback and state.fallback.code,
        "explanation": state.fallback and state.fallback.value,
        "compatibility": state.measured,
    }
    lines = summary | {f"half{n}_{key}": value for n, half in enumerate(halves, 1) for key, value in half.items()}
    text = (f"{key} = {json.dumps(np.asarray(value).tolist())}\n" for key, value in (lines | provenance).items())
    Path(f"{stem}_summary.txt").write_text("".join(text), encoding="utf-8")
    return summary | {"halves": halves, "basins": basins}
