"""Time each job beside Debian's RELION, one process at a time, and print the ratios with the accuracy of both."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mrcfile
import numpy as np
import starfile

from benchmarks.common import BETAGAL, BETAGAL_MAP, Cost, print_table, product, scenario, score, timed, unit
from simplerobust.core.imaging.volumes import last_shell, shell_correlation
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles

Results = dict[str, tuple[Cost, str]]  # by program: the cost, and the accuracy in words

COMMON = "--ctf --ctf_corrected_ref --particle_diameter 200 --flatten_solvent --zero_mask --norm --scale --pad 2 --j 1"
COMMON += " --preread_images --pool 30 --dont_combine_weights_via_disc"
CLASSIFY = "--skip_align --iter 25 --tau2_fudge 4 --K 2 --ini_high 25 --firstiter_cc --random_seed 1"
# The fastest auto-refinement found that keeps RELION's resolution.
REFINE = "--auto_refine --split_random_halves --low_resol_join_halves 40 --firstiter_cc --ini_high 40 --sym D2"
REFINE += " --oversampling 1 --healpix_order 2 --auto_local_healpix_order 3 --auto_ignore_angles --auto_resol_angles"
REFINE += " --offset_range 5 --offset_step 2"


def reconstruct(box: int, count: int, work: Path, seed: int) -> Results:
    folder = scenario(work, f"rigid --box {box} --particles {count}", seed)
    truth, mask = (mrcfile.read(folder / f"truth/{name}.mrc") for name in ("state0", "mask"))

    def accuracy(*paths: Path) -> str:
        curve = shell_correlation(mask * sum(map(mrcfile.read, paths)), mask * truth)[: box // 2]
        return f"truth to {256 / last_shell(curve, 0.5):.2f} Å, mean FSC {curve.mean():.4f}"

    theirs = timed("relion_reconstruct", "--i", "exact.star", "--o", work / "relion.mrc", "--ctf", cwd=folder)
    ours, _ = product("reconstruct", folder / "exact.star", work / "reconstruct")
    return {
        "RELION": (theirs, accuracy(work / "relion.mrc")),
        "simplerobust": (ours, accuracy(*(work / "reconstruct").glob("half?.mrc"))),
    }


def dominant(work: Path, seed: int) -> Results:
    folder, classes = scenario(work, "two_state", seed), work / "classify"
    classes.mkdir(exist_ok=True)

    def accuracy(*options: object) -> str:
        text = "arm FSC {arm_fsc:.3f}, impurity {impurity:.2f}, precision {precision:.2f}, recall {recall:.2f}"
        return text.format(**score(folder, *options))

    options = ["--i", "particles.star", "--ref", "reference.mrc", "--o", classes / "r", *f"{COMMON} {CLASSIFY}".split()]
    theirs = timed("relion_refine", *options, cwd=folder)
    data = classes / "r_it025_data.star"
    largest = np.bincount(starfile.read(data)["particles"]["rlnClassNumber"]).argmax()
    output = work / "dominant"
    ours, _ = product("dominant", folder / "particles.star", output)
    largest_map = classes / f"r_it025_class{largest:03d}.mrc"
    return {
        "RELION": (theirs, accuracy("--map", largest_map, "--selection", data, "--class-number", largest)),
        "simplerobust": (
            ours,
            accuracy("--map", *output.glob("dominant_half?.mrc"), "--selection", output / "dominant_particles.star"),
        ),
    }


def refine(work: Path, _seed: int) -> Results:
    folder, file, blocks = work / "auto_refine", read_particles(BETAGAL), starfile.read(BETAGAL)
    folder.mkdir(exist_ok=True)
    # Debian's RELION cannot read float16.
    write_mrc(folder / "all.mrcs", file.stacks.read(file.particles.ids), file.particles.pixel_size, "copy", stack=True)
    blocks["particles"]["rlnImageName"] = [f"{row + 1}@all.mrcs" for row in file.particles.ids]
    blocks["optics"] = blocks["optics"].drop(columns="rlnMtfFileName")
    starfile.write(blocks, folder / "all.star")

    def accuracy(*paths: Path) -> str:
        shell = last_shell(shell_correlation(*map(mrcfile.read, paths)), 0.143)
        return f"unmasked FSC 0.143 at {file.particles.field_angstrom / shell:.2f} Å"

    mpirun = ["mpirun", "--oversubscribe", "-n", 3, *["--allow-run-as-root"] * (os.geteuid() == 0)]
    options = ["--i", "all.star", "--ref", BETAGAL_MAP, "--o", "./r", *f"{COMMON} {REFINE}".split()]
    theirs = timed(*mpirun, "relion_refine_mpi", *options, cwd=folder)
    ours, _ = product("refine", BETAGAL, work / "refine", "--reference", BETAGAL_MAP, "--symmetry", "D2")
    return {
        "RELION": (theirs, accuracy(*folder.glob("r_half?_class001_unfil.mrc"))),
        "simplerobust": (ours, accuracy(*(work / "refine").glob("half?.mrc"))),
    }


def _compared(job: Callable[[Path, int], Results], name: str, work: Path, seed: int) -> None:
    seconds, results, rows = unit(work, seed), job(work, seed), []
    for program, (cost, accuracy) in results.items():
        speed_up = f"{results['RELION'][0].cpu / cost.cpu:.1f}"
        rows.append(
            {"Job": name, "Program": program, **cost.cells(seconds), "Speed-up": speed_up, "Accuracy": accuracy}
        )
    print_table(f"One unit is {seconds:.2f} CPU seconds.", rows)


reconstruct_128 = partial(_compared, partial(reconstruct, 128, 20000), "reconstruct, box 128")
reconstruct_256 = partial(_compared, partial(reconstruct, 256, 10000), "reconstruct, box 256")
dominant_state = partial(_compared, dominant, "dominant")
refinement = partial(_compared, refine, "refine")
