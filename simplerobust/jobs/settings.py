"""Every job's settings. A class's docstring is its command's help."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from simplerobust.jobs.compute.settings import ComputeSettings
from simplerobust.jobs.declaration import Declared, setting


@dataclass(frozen=True, kw_only=True)
class JobSettings(Declared):
    output: Path = setting("Folder for the results.")
    threads: int | None = setting(
        "Threads to use; by default one for each available core.", None, limits=(1, 1024), free_on_resume=True
    )
    overwrite: bool = setting("Replace the results of an earlier run in the output folder.", False, free_on_resume=True)


@dataclass(frozen=True, kw_only=True)
class SeededSettings(JobSettings):
    seed: int = setting("Seed of the random numbers.", 0, limits=(0, 2**32 - 1), advanced=True)


@dataclass(frozen=True, kw_only=True)
class ReconstructSettings(ComputeSettings, JobSettings):
    """Reconstruct half maps and a filtered map at the given poses."""

    particles: Path = setting("RELION STAR or cryoSPARC .cs file of the particles.", positional=True)
    symmetry: str = setting("Point group, in RELION's setting: Cn, Dn, T, O, I, or I1 to I4.", "C1")
    mask_diameter: float | None = setting(
        "Diameter of a sphere that holds the molecule; estimated when left out.", None, unit="Å", limits=(10, 10000)
    )
    data_folder: Path | None = setting(
        "Folder where the stacks' paths start; by default the working folder, "
        "the particle file's folder or one above it.",
        None,
    )
    solvent_mask: Path | None = setting(
        "Soft mask around the molecule (MRC, 0 to 1) for the final FSC; made from each map when left out.", None
    )
    bfactor: float | None = setting(
        "B-factor of the sharpened maps, negative or zero; fitted to each map when left out.",
        None,
        unit="Å²",
        limits=(-3000, 0),
    )
    protein: str = setting(
        "Whether protein is white or black in the images; maps always have it white.",
        "auto",
        choices=("auto", "white", "black"),
        advanced=True,
    )
    phase_flipped: bool = setting(
        "The images were phase-flipped, though the particle file does not say so.", False, advanced=True
    )


_advanced = partial(setting, advanced=True)
_low_rank = partial(_advanced, only_with=("embedding", "low_rank"))
_pixel_graph = partial(_advanced, only_with=("embedding", "pixel_graph"))
_robust = partial(_advanced, only_with=("robust_rec", "flex_dominant"))


@dataclass(frozen=True, kw_only=True)
class FlexSettings(ReconstructSettings, SeededSettings):
    resume: bool = setting(
        "Continue the run in the output folder from its last checkpoint, or start it if there is none.",
        False,
        free_on_resume=True,
    )
    focus_mask: Path | None = _low_rank("Tell states apart only within this mask (MRC, 0 to 1).", None, advanced=False)
    all_basins: bool = _low_rank(
        "Write maps and particles for every state that both halves find.", False, advanced=False
    )
    mode_series: int = _low_rank(
        "Write this many maps along each mode, to play in ChimeraX.", 0, limits=(0, 99), advanced=False
    )
    robust_rec_strict: bool = _advanced("Stop with an error where the job would fall back to the standard map.", False)
    embedding: str = _advanced(
        "low_rank denoises the residuals first; pixel_graph is SIMPLE's route, a baseline that fails at real noise.",
        "low_rank",
        choices=("low_rank", "pixel_graph"),
    )
    k_nn: int | None = _advanced(
        "Neighbours in the graph: 30 by default, or 100 for pixel_graph.", None, limits=(1, 1000)
    )
    view_balance: bool = _advanced("Give every viewing direction the same say in which state is prevalent.", True)
    estimator: str = _advanced(
        "local_linear fits the map at the basin's peak; responsibility averages the basin.",
        "local_linear",
        choices=("local_linear", "responsibility"),
    )
    preimage_ndim: int = _advanced("Most slopes in the local-linear fit.", 2, limits=(1, 4))
    flex_resolution: float | None = _low_rank(
        "Resolution at which states are told apart; chosen from the data when left out.",
        None,
        unit="Å",
        limits=(2, 200),
    )
    max_modes: int = _low_rank("Modes of variation to fit; only the significant ones are kept.", 4, limits=(1, 10))
    density: str = _low_rank(
        "The density whose basins are states: the deconvolved population's, or the graph's own.",
        "deconvolved",
        choices=("deconvolved", "graph"),
    )
    nspace: int = _pixel_graph("Bins of viewing direction.", 2500, limits=(10, 100000))
    nang_nbrs: int = _pixel_graph(
        "Particles of nearest view among which neighbours are sought.", 1000, limits=(1, 100000)
    )
    neigs: int = _pixel_graph("Diffusion modes to compute.", 15, limits=(1, 100))
    icm: bool = _pixel_graph("Choose the number of diffusion modes to keep, instead of keeping all.", True)
    bandwidth_mode: str = _pixel_graph("Rule for the graph's bandwidth.", "ferguson", choices=("ferguson", "median"))
    bandwidth_tune: float = _pixel_graph("Factor on the ferguson bandwidth.", 1.0, limits=(0.01, 100))
    lp: float = _pixel_graph("Low-pass of the graph's features.", 6.0, unit="Å", limits=(1, 200))


@dataclass(frozen=True, kw_only=True)
class DominantSettings(FlexSettings):
    """Find and reconstruct the dominant conformation at the given poses."""

    symmetry_expand: bool = _low_rank(
        "Classify every copy of the subunit under --focus-mask, instead of whole symmetric molecules.",
        False,
        advanced=False,
    )


@dataclass(frozen=True, kw_only=True)
class RefineSettings(FlexSettings):
    """Refine poses in independent half sets, towards the dominant conformation."""

    reference: Path = setting("Starting map, at any box, pixel size and intensity scale.")
    robust_rec: str = setting(
        "Whether to refine towards the dominant state, or only the average of all particles.",
        "flex_dominant",
        choices=("flex_dominant", "none"),
    )
    initial_resolution: float = setting("The starting map is low-passed to this.", 40.0, unit="Å", limits=(5, 500))
    search: str = _advanced(
        "auto searches around the input's poses if it has any and they fit the starting map, and otherwise everywhere.",
        "auto",
        choices=("auto", "global", "local"),
    )
    max_rounds: int = _advanced("Most rounds of pose updates.", 30, limits=(1, 200))
    robust_rec_start: int | None = _robust(
        "Latest round after which the dominant state is first sought; by default, once the standard map has converged.",
        None,
        limits=(1, 200),
    )
    robust_rec_period: int = _robust("Rounds from one search for the dominant state to the next.", 1, limits=(1, 50))
    robust_rec_terminal_raw: bool = _robust(
        "Make map.mrc and its halves from all particles; otherwise they hold the model-selected dominant state.", True
    )
    robust_rec_prior: float = _robust(
        "Between searches, align to the standard map with the last dominant one as a prior of this weight.",
        0.0,
        limits=(0, 100),
    )
    objfun_den: bool = _low_rank("Align partly against each particle's denoised representative.", False)
    objfun_den_w: float = _advanced(
        "Weight of the denoised representative.", 0.3, limits=(0, 1), only_with=("objfun_den", True)
    )


@dataclass(frozen=True, kw_only=True)
class DemoSettings(ComputeSettings, SeededSettings):
    """Simulate a molecule with two states, refine it from no poses, and compare the maps with the truth."""

    output: Path = setting("Folder for the results.", Path("simplerobust_demo"))
    count: int = setting("Particles to simulate.", 4000, limits=(1000, 100000))


JOBS: dict[str, type[JobSettings]] = {
    "demo": DemoSettings,
    "reconstruct": ReconstructSettings,
    "dominant": DominantSettings,
    "refine": RefineSettings,
}
