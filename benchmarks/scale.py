"""How time and memory grow with the particles, the box and the threads."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.common import print_table, product, scenario, score, timed, unit

Case = tuple[str, str, int, int, tuple[object, ...]]  # job, scenario, box, particles, options


def _row(work: Path, seed: int, job: str, name: str, box: int, count: int, options: tuple[object, ...]) -> dict:
    folder = scenario(work, f"{name} --box {box} --particles {count}", seed)
    star, output = folder / ("unaligned.star" if job == "refine" else "particles.star"), work / job
    reference = ("--reference", folder / "reference.mrc") * (job == "refine")
    timed("cat", folder / "particles.mrcs")  # into the page cache, or the first of two runs would wait for the disk
    cost, summary = product(job, star, output, *reference, *options)
    chosen = "--map", *output.glob("dominant_half?.mrc"), "--selection", output / "dominant_particles.star"
    accuracy = "arm FSC {arm_fsc:.3f}, precision {precision:.2f}".format(**score(folder, *chosen))
    return {
        "Job": " ".join(map(str, (job, *options))), "Scenario": name, "Particles": f"{count:,}", "Box": str(box),
        **cost.cells(unit(work, seed)), "Result": f"{summary['status']}, {accuracy}",
    }  # fmt: skip


def _table(title: str, *cases: Case) -> Callable[[Path, int], None]:
    def run(work: Path, seed: int) -> None:
        seconds = unit(work, seed)
        print_table(f"{title} One unit is {seconds:.2f} CPU seconds.", [_row(work, seed, *case) for case in cases])

    return run


particles = _table(
    "More particles, threads and processes.",
    *(("dominant", "two_state", 64, count, ()) for count in (20_000, 200_000)),
    *(("refine", "two_state", 64, 20_000, options) for options in ((), ("--scheduler", "local"))),
    *(("refine", "two_state", 64, 200_000, options) for options in ((), ("--threads", 1))),
    *(("dominant", "two_state", 128, 100_000, options) for options in ((), ("--threads", 1))),
)
box = _table("A large box.", ("refine", "narrow_minority", 256, 20_000, ()))
