"""Where the estimator works and where it stops. Each cell is the range over its seeds."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import BETAGAL, BETAGAL_MAP, parse, print_table, product, scenario, score
from benchmarks.real_pairs import PAIRS, PairSet

Figures = dict[str, Any]
COLUMNS = {
    "precision": ("Precision", ".2f"),
    "recall": ("Recall", ".2f"),
    "coverage": ("Views", ".2f"),
    "share": ("Share", ".2f"),
    "impurity": ("Impurity", ".2f"),
    "arm_fsc": ("Arm FSC", ".3f"),
    "standard_fsc": ("Standard", ".3f"),
    "angstrom": ("Å", ".1f"),
    "pose_error_median": ("Pose °", ".2f"),
    "pose_error_over_10": ("Over 10°", ".3f"),
    "rounds": ("Rounds", "d"),
    "cpu": ("CPU s", ".0f"),
}
ARMS = {
    "A standard": "--robust-rec none",
    "B denoised": "--robust-rec none --objfun-den",
    "C dominant": "",
    "D both": "--objfun-den",
    "C with prior": "--robust-rec-prior 1 --robust-rec-period 2",
}


def _summarised(summary: Figures, cpu: float) -> Figures:
    figures = {"outcome": summary.get("fallback_reason") or summary.get("status", "")}
    figures["outcome"] += " (not trusted)" * (not summary["trusted"] and "status" in summary)
    if "rounds" in summary:
        return figures | {"rounds": len(summary["rounds"]), "cpu": cpu}
    if summary["status"] == "accepted":
        chosen = [row["occupied_view_fraction"] for row in summary["dominant"]["basins"] if row["selected"]]
        figures |= {"coverage": min(chosen), "share": summary["dominant"]["view_balanced_share"]}
    return figures


def _run(job: str, star: Path, options: str, *more: object) -> tuple[Path, Figures]:
    output = star.parent / "_".join([job, star.stem, *options.replace("--", "").split()])
    reference = ["--reference", star.parent / "reference.mrc"] if job == "refine" else []
    cost, summary = product(job, star, output, "--threads", 1, *reference, *options.split(), *more)
    return output, _summarised(summary, cost.cpu)


def on_scenario(work: Path, description: str, job: str, star: str, options: str, seed: int) -> Figures:
    folder = scenario(work, description, seed)
    output, figures = _run(job, folder / f"{star}.star", options)
    standard = ["--map", *output.glob("half?.mrc")]
    dominant = ["--map", *output.glob("dominant_half?.mrc"), "--selection", output / "dominant_particles.star"]
    if job == "refine":
        return figures | score(
            folder, *(dominant if figures["outcome"] else standard), "--poses", output / "particles.star"
        )
    figures |= score(folder, *dominant)
    return figures | {
        "standard_fsc": (score(folder, *standard) if figures["outcome"].startswith("accepted") else figures)["arm_fsc"]
    }


def on_pair(work: Path, name: str, job: str, options: str, seed: int) -> Figures:
    data = PairSet(PAIRS[name], work / "sets" / "_".join([name, job, *options.split(), str(seed)]), seed)
    search = ["--search", "global"] if job == "refine" else []
    output, figures = _run(job, data.folder / "particles.star", options, "--symmetry", PAIRS[name].symmetry, *search)
    figures |= data.score(output, "dominant" if figures["outcome"] else "map")
    return figures | ({"standard_fsc": data.score(output, "map")["arm_fsc"]} if job == "dominant" else {})


def on_betagal(work: Path, options: str, _seed: int) -> Figures:
    output, more = work / "_".join(["betagal", *options.split()]), ["--reference", BETAGAL_MAP, "--symmetry", "D2"]
    cost, summary = product("refine", BETAGAL, output, "--threads", 1, *more, *options.split())
    return _summarised(summary, cost.cpu) | {"angstrom": summary["resolution_unmasked_angstrom"]}


Cases = dict[str, tuple[Callable[[int], Figures], range]]  # by label: what to run for a seed, and the seeds' offsets


def _fixed(work: Path, descriptions: list[str], seeds: range = range(3)) -> Cases:
    return {text: (partial(on_scenario, work, text, "dominant", "particles", ""), seeds) for text in descriptions}


def scenarios(work: Path) -> Cases:
    names = ["two_state", "two_state --junk 0.2", "two_state --box 96 --particles 6000", "three_state"]
    return _fixed(work, [*names, "narrow_minority", "view_bias", "continuum", "even_split"])


def rigid(work: Path) -> Cases:
    cases: Cases = {}
    for index, error in enumerate((2, 3, 4, 5, 6)):
        cases |= _fixed(work, [f"rigid --pose-error {error}"], range(4 * index, 4 * index + 4))
    return cases


def limits(work: Path) -> Cases:
    near = ["snr 0.02", "snr 0.01", "pose-error 3", "pose-error 4", "particles 2000", "junk 0.5"]
    beyond = ["snr 0.005", "pose-error 8", "particles 600"]
    cases = _fixed(work, [f"two_state --{option}" for option in near], range(2))
    return cases | _fixed(work, [f"two_state --{option}" for option in beyond])


def routes(work: Path) -> Cases:
    cases = [(name, "--estimator responsibility") for name in ("narrow_minority", "continuum")]
    cases += [
        ("two_state", "--density graph"),
        ("two_state", "--embedding pixel_graph"),
        ("view_bias", "--no-view-balance"),
    ]
    return {f"{n} {o}": (partial(on_scenario, work, n, "dominant", "particles", o), range(1)) for n, o in cases}


def pairs(work: Path) -> Cases:
    return {name: (partial(on_pair, work, name, "dominant", ""), range(3)) for name in PAIRS}


def arms(work: Path) -> Cases:
    cases: Cases = {}
    for arm, options in ARMS.items():
        seeds = range(3 if arm in ("A standard", "C dominant") else 1)
        cases[f"two_state: {arm}"] = partial(on_scenario, work, "two_state", "refine", "unaligned", options), seeds
    for option, star, more, count in (
        ("--snr 0.03", "unaligned", "", 2),
        ("--snr 0.02", "unaligned", "", 1),
        ("--snr 0.02", "unaligned", "--initial-resolution 25", 1),
        ("--pose-error 8", "particles", "", 1),
    ):
        run = partial(on_scenario, work, f"two_state {option}", "refine", star, more)
        cases[f"two_state {option}{', from 25 Å' * bool(more)}: C dominant"] = run, range(count)
    cases["rigid: C dominant"] = partial(on_scenario, work, "rigid --pose-error 2", "refine", "unaligned", ""), range(1)
    four = list(ARMS.items())[:4]
    cases |= {f"GroEL: {arm}": (partial(on_pair, work, "GroEL", "refine", options), range(1)) for arm, options in four}
    return cases | {f"β-galactosidase: {arm}": (partial(on_betagal, work, options), range(1)) for arm, options in four}


def _row(label: str, results: list[Figures]) -> dict[str, str]:
    outcomes = Counter(result["outcome"] for result in results if result["outcome"])
    row = {"Case": label, "Outcome": ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())}
    for key, (title, style) in COLUMNS.items():
        if values := [result[key] for result in results if key in result]:
            row[title] = " to ".join(dict.fromkeys(format(value, style) for value in (np.min(values), np.max(values))))
    return row


def main() -> None:
    parts = {part.__name__: part for part in (scenarios, rigid, limits, routes, pairs, arms)}
    arguments = parse(__doc__, parts)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name in arguments.parts:
            cases = parts[name](arguments.work)
            # Cases of one part may share a set, so the sets are made before any is used.
            wanted = {
                (run.args[1], arguments.seed + s)
                for run, seeds in cases.values()
                for s in seeds
                if run.func is on_scenario
            }
            list(pool.map(lambda each: scenario(arguments.work, *each), wanted))
            futures = {
                label: [pool.submit(run, arguments.seed + s) for s in seeds] for label, (run, seeds) in cases.items()
            }
            print_table(name, [_row(label, [future.result() for future in each]) for label, each in futures.items()])


if __name__ == "__main__":
    main()
