"""A job's searches for the dominant state, from its settings to its maps."""

from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.flex import gates
from simplerobust.core.flex.estimator import DominantState, state_equations
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.pixel_embedding import MOST_PARTICLES
from simplerobust.core.flex.prevalence import Prevalence, prevalence
from simplerobust.core.particles import Poses
from simplerobust.core.refine.assembly import Assembly, Recipe, assemble
from simplerobust.core.refine.reconstruct import PosedHalf, half_map
from simplerobust.core.types import Array
from simplerobust.errors import FallbackError, InputError
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs.artifacts import fingerprint, write_artifacts
from simplerobust.jobs.inputs import Inputs
from simplerobust.jobs.maps import MODEL_SELECTED, read_mask, view_counts, write_assembly
from simplerobust.jobs.run import Run
from simplerobust.jobs.series import write_series
from simplerobust.jobs.settings import FlexSettings
from simplerobust.jobs.sources import shares_by_source

_BASIN_CELLS = 6, 12


def _options(settings: FlexSettings, inputs: Inputs, run: Run) -> FlexOptions:
    particles, baseline, focus = inputs.file.particles, settings.embedding == "pixel_graph", None
    if baseline and len(particles) > MOST_PARTICLES:
        raise InputError(f"--embedding pixel_graph takes at most {MOST_PARTICLES} particles, not {len(particles)}.")
    if settings.focus_mask:
        focus = read_mask(settings.focus_mask, particles, settings, run)
    values: dict[str, Any] = asdict(settings) | {"focus": focus, "k_nn": settings.k_nn or (100 if baseline else 30)}
    return FlexOptions(**{field.name: values[field.name] for field in fields(FlexOptions)})


class Search:
    """Call `record` with the result of each search, then `finish` to write out the last one."""

    def __init__(self, run: Run, inputs: Inputs, settings: FlexSettings) -> None:
        self.run, self.inputs, self.settings = run, inputs, settings
        self.options = _options(settings, inputs, run)

    def record(self, iteration: int, state: DominantState) -> None:
        if state.fallback and self.settings.robust_rec_strict:
            raise FallbackError(f"No dominant state ({state.fallback.code}). {state.fallback.value}")
        file, name = self.inputs.file, f"flex_dominant_iter{iteration:03d}"
        # The odd half is half set 1, and the even half is half set 2.
        names = [] if state.fallback else [f"{name}_odd_unfil.mrc", f"{name}_even_unfil.mrc"]
        halves = dict(zip(names, state.halves, strict=False))
        for file_name, half in halves.items():
            write_mrc(self.run.staging / file_name, half, file.particles.pixel_size, MODEL_SELECTED)
        provenance = {key: str(v) if isinstance(v, Path) else v for key, v in asdict(self.settings).items()}
        provenance |= {
            "k_nn": self.options.k_nn,
            "iteration": iteration,
            "input_fingerprint": fingerprint(file.particles.image, file.particles.ctf, *file.halves),
            "standard_map_fingerprint": fingerprint(*state.standard),
            "half_maps": list(halves),
            "half_map_fingerprints": [fingerprint(half) for half in halves.values()],
        }
        found = write_artifacts(self.run.staging / name, state, file.halves, file.particles.field_angstrom, provenance)
        self.state = state
        self.found: dict[str, Any] = {"iteration": iteration} | found
        self.run.summary.setdefault("searches", []).append(
            {key: self.found[key] for key in ("iteration", "status", "fallback_reason")}
        )

    def finish(
        self, halves: list[PosedHalf], recipe: Recipe, write_standard: Callable[[], Assembly], poses: Poses | None
    ) -> Assembly | None:
        """Write the dominant map and its particles; after a fallback, the standard map and all particles.

        `write_standard` is called meanwhile, and `poses` replace the input's in the STAR files.
        Returns the dominant map, if it was accepted.
        """
        run, state, file = self.run, self.state, self.inputs.file
        if state.fallback:
            rows, label, shares = np.arange(len(file.table)), f"all particles, fallback: {state.fallback.code}", {}
        else:
            pair = state.landscapes[0].basins.selected, state.landscapes[1].basins.selected
            rows, label, own = self._rows(pair), MODEL_SELECTED, self._prevalence(pair)
            rivals = [self._prevalence(other).share_interval[1] for other in state.census.states if other != pair]
            shares = asdict(own) | {"clear_lead": own.share_interval[0] > max(rivals, default=0)}

        def assemble_dominant() -> Assembly | None:
            file.write(run.staging / "dominant_particles.star", poses, rows)
            self._count_views(halves)
            return None if state.fallback else assemble(state.halves, recipe)

        run.workers.progress.stage("Assembling the maps")
        standard, dominant = run.workers.together(write_standard, assemble_dominant)
        run.summary |= {key: self.found.pop(key) for key in ("status", "fallback_reason")}
        run.summary |= {"state_count": state.census.state_count, "junk_share": round(state.census.junk_share, 4)}
        maps = write_assembly(run, dominant or standard, "dominant", "dominant_", label)
        run.summary["dominant"] = {"label": label, "particles": len(rows)} | shares | self._census() | self.found | maps
        if self.settings.all_basins:
            run.summary["states"] = self._write_states(halves, standard, poses)
        if self.settings.mode_series and not state.only_junk:
            write_series(run, state.landscapes, file.particles, self.settings.mode_series)
        return dominant

    def _census(self) -> dict[str, Any]:
        state, file = self.state, self.inputs.file
        single = all(len(half.basins.notable) == 1 for half in state.landscapes)
        found: dict[str, Any] = {
            "only_junk": state.only_junk,
            "broad": not (state.fallback or state.only_junk) and single,
        }
        found["varies"] = state.varies
        found["breadth"] = round(state.census.breadth, 3)
        found["turned_share"] = round(sum(map(np.count_nonzero, state.census.turned)) / len(file.table), 3)
        if pairs := [(0, 0)] if state.only_junk else state.census.states:
            numbers = np.full(len(file.table), len(pairs))
            for number, pair in enumerate(pairs):
                numbers[self._rows(pair)] = number
            found["shares_by"] = shares_by_source(file, numbers, len(pairs))
        return found

    def _count_views(self, halves: list[PosedHalf]) -> None:
        for row in self.found["basins"]:
            members = self.state.landscapes[row["half"] - 1].basins.labels == row["basin"] - 1
            rotations = halves[row["half"] - 1].poses.rotations[members]
            row["view_counts"] = view_counts(rotations, self.inputs.group.operators, _BASIN_CELLS)

    def _rows(self, pair: tuple[int, int]) -> Array:
        halves = zip(self.inputs.file.halves, self.state.landscapes, pair, strict=True)
        return np.sort(np.concatenate([rows[half.basins.labels == basin] for rows, half, basin in halves]))

    def _prevalence(self, pair: tuple[int, int]) -> Prevalence:
        image = self.inputs.file.particles.image
        return prevalence([half.basins for half in self.state.landscapes], pair, len(image) / (image.max() + 1))

    def _write_states(self, halves: list[PosedHalf], standard: Assembly, poses: Poses | None) -> list[dict[str, Any]]:
        """Every basin that both halves found, largest first."""
        run, landscapes, written = self.run, self.state.landscapes, []
        pairs = [pair for pair in self.state.matches if len(self._rows(pair)) >= 2 * gates.FEWEST_MEMBERS]
        for number, pair in enumerate(sorted(pairs, key=lambda p: -self._prevalence(p).view_balanced_share), 1):
            name, rows = f"state{number:02d}", self._rows(pair)
            run.workers.progress.stage(f"Reconstructing state {number}", len(rows))
            weights = [half.weights_of(basin) for half, basin in zip(landscapes, pair, strict=True)]
            maps = run.workers.both(
                lambda half, each: half_map(state_equations(half, each, self.inputs.group, run.workers)),
                halves,
                weights,
            )
            junk = gates.is_junk(gates.detail(maps, standard.halves, standard.recipe.diameter))
            label = f"state {number}, model-selected" + ", probably junk" * junk
            figures = write_assembly(run, assemble(maps, standard.recipe), name, f"{name}_", label)
            self.inputs.file.write(run.staging / f"{name}_particles.star", poses, rows)
            basins = [basin + 1 for basin in pair]
            written.append(
                {"name": name, "basins": basins, "particles": len(rows), "junk": junk}
                | asdict(self._prevalence(pair))
                | figures
            )
        if not written:
            run.note("The halves have no separate states in common, so --all-basins wrote nothing.")
        return written
