"""Particles simulated from two deposited conformations of one molecule."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.common import SHARED
from simplerobust.core.imaging.rotations import angles_between
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.particles import Poses
from simplerobust.core.simulate.compare import in_true_frame, region_mask, score_map, score_selection
from simplerobust.core.simulate.molecule import render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.core.types import Array
from simplerobust.formats.mrc import read_map, write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.simulated import write_simulation

BOX, COUNT, SHARES, SNR, POSE_ERROR = 64, 10000, [0.65, 0.35], 0.05, 2.0


@dataclass(frozen=True)
class Pair:
    entries: tuple[str, str]  # the major state first
    chains: str
    symmetry: str
    pixel_size: float


PAIRS = {
    "GroEL": Pair(("1gru", "1gr5"), "ABCDEFGHIJKLMN", "C7", 4.0),
    "mGluR1": Pair(("1ewk", "1ewt"), "AB", "C1", 2.8),
}


def _atoms(entry: str, chains: str) -> dict[tuple[str, str, str], list[float]]:
    with gzip.open(SHARED / f"data/models/{entry}.pdb.gz", "rt") as file:
        lines = [line for line in file if line.startswith("ATOM") and line[21] in chains]
    return {(line[21], line[22:27], line[12:16]): [float(line[at : at + 8]) for at in (30, 38, 46)] for line in lines}


def superposed(pair: Pair) -> list[Array]:
    """The atoms that both entries have, centred, with a symmetry axis along z."""
    first, second = (_atoms(entry, pair.chains) for entry in pair.entries)
    common = [key for key in first if key in second]
    models = [np.array([atoms[key] for key in common]) for atoms in (first, second)]
    models = [model - model.mean(axis=0) for model in models]
    models[1] = Rotation.align_vectors(*models)[0].apply(models[1])
    if pair.symmetry == "C1":
        return models
    axis = models[0][[key[0] in pair.chains[:7] for key in common]].mean(axis=0)
    upright = Rotation.align_vectors([[0, 0, 1], [1, 0, 0]], [axis / np.linalg.norm(axis), [1, 0, 0]], [1e8, 1])[0]
    return [upright.apply(model) for model in models]


class PairSet:
    """Writes the files that a scenario has, and scores a run on them."""

    def __init__(self, pair: Pair, folder: Path, seed: int) -> None:
        self.folder, self.group, rng = folder, point_group(pair.symmetry), np.random.default_rng(seed)
        self.states = [render(atoms, BOX, pair.pixel_size) for atoms in superposed(pair)]
        self.truth = simulate_particles(rng, self.states, SHARES, COUNT, pair.pixel_size, SNR)
        jitter = Rotation.from_rotvec(rng.normal(0, POSE_ERROR, (COUNT, 3)), degrees=True).as_matrix()
        shifts = self.truth.poses.shifts + rng.normal(0, 1 / pair.pixel_size, (COUNT, 2))
        folder.mkdir(parents=True, exist_ok=True)
        write_simulation(folder / "particles.star", self.truth, Poses(jitter @ self.truth.poses.rotations, shifts))
        write_mrc(folder / "reference.mrc", np.average(self.states, 0, SHARES), pair.pixel_size, "average")

    def score(self, output: Path, name: str) -> dict[str, float]:
        volume, figures, major = read_map(output / f"{name}.mrc")[0], {}, self.truth.state == 0
        if (output / "particles.star").exists():
            found, true = read_particles(output / "particles.star").poses[major], self.truth.poses[major]
            mates = true.rotations[:, None] @ self.group.operators
            nearest = np.einsum("ngij,nij->ng", mates, found.rotations).argmax(axis=1)
            volume = in_true_frame(volume, found, Poses(mates[np.arange(len(mates)), nearest], true.shifts))
            errors = angles_between(found.rotations, true.rotations, self.group.operators)
            figures = {"pose_error_median": np.median(errors), "pose_error_over_10": np.mean(errors > 10)}
        if name == "dominant":
            rows = read_particles(output / "dominant_particles.star").stacks.numbers - 1
            figures |= score_selection(self.truth.state, rows)
        return figures | score_map(volume, self.states, region_mask(sum(self.states)), slice(4, 20))
