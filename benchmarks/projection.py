"""A projection, not a measurement: one refinement of ten million particles of box 400, from the kernels' rates."""

from benchmarks.common import print_table
from simplerobust.core.imaging.backproject import grid_bytes
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.spectra import disc
from simplerobust.core.refine.reconstruct import partition_size

PARTICLES, BOX, CORES = 10**7, 400, 32
GLOBAL_ROUNDS, LOCAL_ROUNDS, SEARCHES = 2, 6, 2
STEPS = 4  # of each local search
NODE_BYTES, FILE_SYSTEM_BYTES = 3e9, 40e9  # each second: a node's network, and the shared disk
SERIAL_SECONDS = 0.09e-3  # for each particle: twice a long refinement's time on two threads, less that on one


def projection(seconds: dict[str, float]) -> None:
    """`seconds` holds each kernel's time for one particle."""
    lattice, reconstructions = Lattice(disc(BOX, BOX), 1.5), LOCAL_ROUNDS + 2 * SEARCHES
    readings = 1 + LOCAL_ROUNDS + reconstructions
    compute = PARTICLES * (
        readings * seconds["spectra"]
        + GLOBAL_ROUNDS * seconds["global search"]
        + (GLOBAL_ROUNDS + LOCAL_ROUNDS) * STEPS * seconds["local step"]
        + reconstructions * seconds["back-projection"]
    )
    images = readings * PARTICLES * 4 * BOX**2
    grids = reconstructions * PARTICLES / partition_size(lattice) * grid_bytes(lattice, 1)
    rows = []
    for nodes in (1, 4, 16, 64):
        hours = {
            "Compute": compute / (nodes * CORES) / 3600,
            "Disk": images / min(nodes * NODE_BYTES, FILE_SYSTEM_BYTES) / 3600,
            "Network": (nodes > 1) * grids / (nodes * NODE_BYTES) / 3600,
            "Serial": PARTICLES * SERIAL_SECONDS / 3600,
        }
        hours["Total"] = sum(hours.values())
        rows.append({"Nodes": str(nodes)} | {name: f"{value:.1f}" for name, value in hours.items()})
    print_table(f"Projected hours: {images / 1e12:.0f} TB are read and {grids / 1e12:.0f} TB of grids are sent.", rows)
