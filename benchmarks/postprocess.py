"""Resolution and B-factor beside `relion_postprocess`, on the same half maps and mask."""

import argparse
from pathlib import Path
from typing import Any

import starfile

from benchmarks.common import BETAGAL, BETAGAL_MAP, parse, print_table, product, scenario, timed

SCENARIOS = ("two_state", "two_state --snr 0.02", "rigid --box 96 --particles 2000 --snr 0.02")


def _row(name: str, folder: Path, summary: dict[str, Any], prefix: str) -> dict[str, str]:
    """RELION runs with the halves in either order, which shows the scatter that its random phases cause."""
    figures, pixel_size = summary["dominant"] if prefix else summary, summary["pixel_size_angstrom"]
    found = [(figures["resolution_angstrom"], figures["bfactor"])]
    for first, second in ("12", "21"):
        options = f"--i {prefix}half{first}.mrc --i2 {prefix}half{second}.mrc --mask {prefix}mask.mrc --o ./relion"
        timed("relion_postprocess", *options.split(), "--angpix", pixel_size, "--auto_bfac", cwd=folder)
        general = starfile.read(folder / "relion.star")["general"]
        found.append((general["rlnFinalResolution"], general["rlnBfactorUsedForSharpening"]))
    shells = [f"{summary['box'] * pixel_size / resolution:.0f}" for resolution, _ in found]
    bfactors = [f"{bfactor:.0f}" for _, bfactor in found]
    return {
        "Map": name,
        "Shell": shells[0],
        "RELION's": ", ".join(shells[1:]),
        "B (Å²)": bfactors[0],
        "RELION's B": ", ".join(bfactors[1:]),
    }


def compare(arguments: argparse.Namespace) -> None:
    output, rows = arguments.work / "postprocess", []
    for name, job, particles, options in (
        ("β-galactosidase, given poses", "reconstruct", BETAGAL.with_name("particles_posed.star"), ()),
        ("β-galactosidase, refined", "refine", BETAGAL, ("--reference", BETAGAL_MAP)),
    ):
        rows.append(_row(name, output, product(job, particles, output, "--symmetry", "D2", *options)[1], ""))
    for description in SCENARIOS:
        summary = product("dominant", scenario(arguments.work, description, arguments.seed) / "particles.star", output)[
            1
        ]
        rows.append(_row(f"``{description}``", output, summary, ""))
        if summary["status"] == "accepted":
            rows.append(_row("its dominant state", output, summary, "dominant_"))
    print_table("Beside relion_postprocess", rows)


if __name__ == "__main__":
    compare(parse(__doc__, {"compare": compare}))
