"""The class-average jobs' settings. A class's docstring is its command's help."""

from dataclasses import dataclass
from pathlib import Path

from simplerobust.errors import InputError
from simplerobust.formats.cavg.catalogue import NAME
from simplerobust.jobs.declaration import setting
from simplerobust.jobs.settings import JobSettings


@dataclass(frozen=True, kw_only=True)
class ClassSettings(JobSettings):
    classes: Path = setting(
        "Class averages: a RELION 2D job's model, data or optimiser STAR file, a cryoSPARC .cs file, or an MRC stack.",
        positional=True,
    )
    model: str = setting(
        "A model file, or a preset: general, chunk_default_v2, pool_default_v2, microchunk_pass1, microchunk_pass2, "
        "microchunk_ref, microchunk_match, or one that was promoted.",
        "general",
    )
    pixel_size: float | None = setting(
        "Pixel size of the class averages; by default what their files say.", None, unit="Å", limits=(0.05, 100)
    )
    mask_diameter: float | None = setting(
        "Diameter of the 2D classification's mask; read from a RELION job or estimated when left out.",
        None,
        unit="Å",
        limits=(10, 10000),
    )
    metadata: Path | None = setting(
        "CSV table with the column class (from 1), and any of pop, res, corr and manual_state.", None
    )
    particles: Path | None = setting(
        "STAR or .cs file of the particles with their classes; by default the RELION job's data file.", None
    )
    threshold: float | None = setting(
        "Keep the classes that score at least this, instead of using the model's own threshold.", None, limits=(-4, 4)
    )
    data_folder: Path | None = setting(
        "Folder where relative paths start; by default the working folder, or else the file's folder or one above it.",
        None,
    )
    protein: str = setting(
        "Whether protein is white or black in the class averages.",
        "auto",
        choices=("auto", "white", "black"),
        advanced=True,
    )
    dataset_id: str | None = setting(
        "Name of this set in the tables; by default the input's folder and name.", None, advanced=True
    )


@dataclass(frozen=True, kw_only=True)
class CavgApplySettings(ClassSettings):
    """Select the good 2D class averages, and their particles."""

    keep: str | None = setting("Classes to keep whatever their score, such as 3,7,10-12.", None)
    drop: str | None = setting("Classes to drop whatever their score, such as 3,7,10-12.", None)


@dataclass(frozen=True, kw_only=True)
class CavgAnalyzeSettings(ClassSettings):
    """Compare a model's selection with a manual one, and write the table that learn reads."""

    good: str | None = setting("The manual selection as a list, such as 3,7,10-12.", None)
    selection: Path | None = setting(
        "The manual selection as a STAR or .cs file of the chosen classes or their particles.", None
    )


@dataclass(frozen=True, kw_only=True)
class CavgLearnSettings(JobSettings):
    """Learn a model from manual selections."""

    tables: tuple[Path, ...] = setting(
        "Analysis tables, the folders that hold them, or a text file that lists them.", positional=True
    )
    model: str | None = setting(
        "Preset or model file to start from; by default general if it made the tables, otherwise chunk_default_v2.",
        None,
    )


@dataclass(frozen=True, kw_only=True)
class CavgPromoteSettings(JobSettings):
    """Install a model file as a named preset, and write the patch that makes it a built-in."""

    model: Path = setting("Model file, as learn writes it.", positional=True)
    name: str = setting("Name of the preset: a letter, then letters, digits, - or _.")
    replace: bool = setting("Replace a promoted preset of this name.", False)
    fortran: bool = setting("Also write the Fortran that adds the model to SIMPLE.", False)
    output: Path = setting("Folder for the patch and the report; by default promote_NAME.", None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not NAME.fullmatch(self.name):
            raise InputError(f"--name is {self.name!r}, but must be a letter and up to 39 letters, digits, - or _.")
        if self.output is None:
            object.__setattr__(self, "output", Path(f"promote_{self.name}"))
            object.__setattr__(self, "overwrite", self.overwrite or self.replace)


CLASS_JOBS: dict[str, type[JobSettings]] = {
    "cavg_apply": CavgApplySettings,
    "cavg_analyze": CavgAnalyzeSettings,
    "cavg_learn": CavgLearnSettings,
    "cavg_promote": CavgPromoteSettings,
}
