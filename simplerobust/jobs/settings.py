"""Every job's settings. A class's docstring is its command's help."""

from dataclasses import dataclass
from pathlib import Path

from simplerobust.jobs.declaration import Declared, setting


@dataclass(frozen=True, kw_only=True)
class JobSettings(Declared):
    output: Path = setting("Folder for the results.")
    threads: int | None = setting("Threads to use; by default one for each available core.", None, limits=(1, 1024))
    overwrite: bool = setting("Replace the results of an earlier run in the output folder.", False)


@dataclass(frozen=True, kw_only=True)
class SeededSettings(JobSettings):
    seed: int = setting("Seed of the random numbers.", 0, limits=(0, 2**32 - 1), advanced=True)


@dataclass(frozen=True, kw_only=True)
class ReconstructSettings(JobSettings):
    """Reconstruct half maps and a filtered map at the given poses."""

    particles: Path = setting("RELION STAR file of the particles.", positional=True)
    symmetry: str = setting("Point group, in RELION's setting: Cn, Dn, T, O, I, or I1 to I4.", "C1")
    mask_diameter: float | None = setting(
        "Diameter of a sphere that holds the molecule; estimated when left out.", None, unit="Å", limits=(10, 10000)
    )
    data_folder: Path | None = setting(
        "Folder where the stacks' relative paths start; by default the working folder, "
        "or else the STAR file's folder or one above it.",
        None,
    )
    protein: str = setting(
        "Whether protein is white or black in the images; maps always have it white.",
        "auto",
        choices=("auto", "white", "black"),
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class DominantSettings(ReconstructSettings, SeededSettings):
    """Find and reconstruct the dominant conformation at the given poses."""

    flex_resolution: float | None = setting(
        "Resolution at which states are told apart; chosen from the data when left out.",
        None,
        unit="Å",
        limits=(2, 200),
        advanced=True,
    )
    max_modes: int = setting(
        "Modes of variation to fit; only the significant ones are kept.", 4, limits=(1, 10), advanced=True
    )
    k_nn: int = setting("Neighbours of each particle in the graph.", 30, limits=(5, 500), advanced=True)
    view_balance: bool = setting(
        "Give every viewing direction the same say in which state is prevalent.", True, advanced=True
    )
    preimage_ndim: int = setting("Most slopes in the local-linear reconstruction.", 2, limits=(0, 4), advanced=True)


@dataclass(frozen=True, kw_only=True)
class RefineSettings(DominantSettings):
    """Refine poses in independent half sets, towards the dominant conformation."""

    reference: Path = setting("Starting map, at any box, pixel size and intensity scale.")
    robust_rec: str = setting(
        "Whether to refine towards the dominant state, or only the average of all particles.",
        "flex_dominant",
        choices=("flex_dominant", "none"),
    )
    initial_resolution: float = setting("The starting map is low-passed to this.", 40.0, unit="Å", limits=(5, 500))
    search: str = setting(
        "auto searches around the input's poses if it has any and they fit the starting map, and otherwise everywhere.",
        "auto",
        choices=("auto", "global", "local"),
        advanced=True,
    )
    max_rounds: int = setting(
        "Most rounds spent on converging to the standard map.", 30, limits=(1, 200), advanced=True
    )


@dataclass(frozen=True, kw_only=True)
class DemoSettings(SeededSettings):
    """Simulate a molecule with two states, refine it from no poses, and compare the maps with the truth."""

    output: Path = setting("Folder for the results.", Path("simplerobust_demo"))
    count: int = setting("Particles to simulate.", 4000, limits=(1000, 100000))


JOBS: dict[str, type[JobSettings]] = {
    "demo": DemoSettings,
    "reconstruct": ReconstructSettings,
    "dominant": DominantSettings,
    "refine": RefineSettings,
}
