"""Time each kernel on one core, beside what the machine could do at most."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ducc0
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import best_seconds, print_table
from benchmarks.projection import BOX, projection
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import direction_angles, from_euler, random_rotations
from simplerobust.core.imaging.spectra import disc, to_spectra
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.coarse import CoarseSearch
from simplerobust.core.refine.polish import Batch, Priors, polish
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.formats.mrc import MrcFile, write_mrc

_C1 = point_group("C1")


class Workload:
    """The kernels' work on noisy images, in all shells and in random directions."""

    def __init__(self, box: int, seed: int, count: int) -> None:
        rng = np.random.default_rng(seed)
        self.lattice, self.rotations = Lattice(disc(box, box), 1.5), random_rotations(rng, count)
        self.grid = self.lattice.transform(resampled(render(Molecule.grow(rng).atoms(0), 64, 4.0), box))
        slices = project(self.lattice, self.grid, self.rotations)
        ones = np.ones_like(slices[:, 0])
        amplitude = ones * (self.lattice.samples.shell > 0) * np.float32(20 / np.linalg.norm(slices[0, :, 1:]))
        self.arrays = slices * amplitude[:, None] + rng.standard_normal(slices.shape, np.float32), ones, amplitude
        starts = from_euler(rng.normal(0, 1, (count, 3))) @ self.rotations
        self.starts = Candidates.at(starts[:, None], np.zeros((count, 1, 2)), np.zeros((count, 1)))
        self.priors, samples = Priors(0.3, box / 30, 0.2), disc(box, 16)
        views, weight = direction_angles(_C1.directions(9.0)), np.square(amplitude[0, : samples.size])
        self.search = CoarseSearch(self.lattice, self.grid, samples, weight, views, 9.0, self.priors, 4)
        self.equations = NormalEquations(self.lattice, _C1)

    def operations(self) -> dict[str, Callable[[], object]]:
        lattice, grid, count, batch = self.lattice, self.grid, len(self.rotations), Batch(*self.arrays)
        slices = self.rotations, batch.spectra[:, None], batch.whitening, np.ones((count, 1, 1))
        rows = np.arange(count)
        return {
            "projection": lambda: project(lattice, grid, self.rotations),
            "global search": lambda: self.search.candidates(batch, rows, 16, _C1),
            "local step": lambda: polish(self.starts[rows], batch, lattice, grid, lattice.samples, self.priors, 1),
            "back-projection": lambda: self.equations.add(*slices),
        }

    def search_flops(self) -> float:
        search, (harmonics, width, _), views = self.search, self.search.blocks[0].shape, len(self.search.views)
        each_shift = search.samples.size * harmonics * width + harmonics * views * (2 * width + len(search.psi))
        return 2.0 * len(search.shifts) * each_shift


def _read_cold(path: Path, read: Callable[[], object]) -> float:
    """Wall seconds, after the system has been told to forget the file."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    read()
    return time.perf_counter() - start


def kernels(work: Path, seed: int) -> None:
    rng, rows, measured = np.random.default_rng(seed), [], {}
    square, large = rng.random((1500, 1500), np.float32), np.ones((2, 2**26), np.float32)
    with threadpool_limits(1):
        flops = 2 * 1500**3 / best_seconds(lambda: square @ square)
        bandwidth = 2 * large[0].nbytes / best_seconds(lambda: np.copyto(*large))

        def add(name: str, box: int, seconds: float, least: float, limit: str) -> None:
            measured[name] = seconds
            cells = name, str(box), f"{1e6 * seconds:.0f}", f"{1e6 * least:.0f}", limit
            rows.append(dict(zip(("Kernel", "Box", "Measured", "Limit", "Set by"), cells, strict=True)))

        for box in (128, 256, BOX):
            stack = work / "noise.mrcs"
            write_mrc(stack, rng.standard_normal((256, box, box), np.float32), 1.0, "noise", stack=True)
            read = partial(MrcFile.open(stack).read, np.arange(256))
            add("reading", box, _read_cold(stack, read) / 256, _read_cold(stack, stack.read_bytes) / 256, "disk")
            images = read()
            bare = best_seconds(lambda images=images: all(ducc0.fft.r2c(image).size for image in images))
            add("spectra", box, best_seconds(partial(to_spectra, images, disc(box, box))) / 256, bare / 256, "FFT")
            load = Workload(box, seed, 256)
            seconds = {name: best_seconds(operation) / 256 for name, operation in load.operations().items()}
            # A sample's cell lies in four lines of memory, each of 64 bytes.
            cells = load.lattice.samples.size * 4 * 64 / bandwidth
            add("projection", box, seconds["projection"], cells, "memory")
            add("back-projection", box, seconds["back-projection"], 2 * cells, "memory")
            add("local step", box, seconds["local step"], cells, "memory")
            add("global search", box, seconds["global search"], load.search_flops() / flops, "matrix product")
    rates = f"One core does {flops / 1e9:.0f} GFLOP/s and moves {bandwidth / 1e9:.0f} GB/s."
    print_table(f"Microseconds per particle. {rates}", sorted(rows, key=lambda row: row["Kernel"]))
    projection(measured)
