"""The protocol of the `refine` and `dominant` jobs."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar

from pwem import objects
from pwem.protocols import ProtRefine3D
from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import declarations
from simplerobust.protocols.base import JobProtocol
from simplerobust.protocols.forms import is_map
from simplerobust.protocols.images import listed_volume
from simplerobust.protocols.particles import listed_particles
from simplerobust.protocols.refine3d_outputs import Run, map_outputs, particle_outputs

REFINE, FIXED_POSES = 0, 1


def _names(group: str) -> list[str]:
    return [setting.name for setting in declarations(group)]


class FlexDominantRefine3D(JobProtocol, ProtRefine3D):
    """Refines particles in independent half sets towards their most common conformation, or finds that
    conformation at the poses that they have. It needs no number of classes.

    The standard volume comes from all particles. The dominant volume is model-selected: say so when you publish it.
    If the half sets do not find the same dominant state, the dominant outputs hold the standard map and all
    particles. The summary says so, and begins with any reason not to trust the maps.
    """

    _label = "dominant-state refinement"
    _possibleOutputs: ClassVar = {
        "outputVolume": objects.Volume,
        "outputVolumeDominant": objects.Volume,
        "outputParticles": objects.SetOfParticles,
        "outputParticlesDominant": objects.SetOfParticles,
        "outputFSC": objects.FSC,
        "outputFSCDominant": objects.FSC,
        "outputVolumeSharpened": objects.Volume,
        "outputVolumeDominantSharpened": objects.Volume,
        "outputMask": objects.VolumeMask,
        "outputMaskDominant": objects.VolumeMask,
        "outputClasses": objects.SetOfClasses3D,
        "outputVolumes": objects.SetOfVolumes,
    }

    def _defineParams(self, form: params.Form) -> None:
        declared = declarations("dominant") + declarations("refine")
        # The set itself says where its images are and how they were taken.
        fields = self._startForm(form, declared, ["particles", "data_folder", "phase_flipped"])
        form.addParam(
            "inputParticles",
            params.PointerParam,
            pointerClass="SetOfParticles",
            label="Input particles",
            important=True,
            help="Their CTF values, half sets, and 2D shifts or 3D poses are used if they have any. "
            "Disabled particles are left out.",
        )
        form.addParam(
            "task",
            params.EnumParam,
            choices=["refine them", "keep them"],
            default=REFINE,
            display=params.EnumParam.DISPLAY_HLIST,
            label="Poses",
            help="Refinement searches everywhere for particles without 3D poses, and otherwise around theirs. "
            "Keeping the poses of an earlier refinement is faster, and needs no reference.",
        )
        masks = [name for name, setting in fields.settings.items() if is_map(setting)]
        fields.add(form, ["reference", "symmetry", "mask_diameter", *masks], advanced=False)

        common = [*_names("reconstruct"), "seed"]
        refining = [name for name in _names("refine") if name not in _names("dominant")]
        fixed = [name for name in _names("dominant") if name not in _names("refine")]
        states = [name for name in _names("flex") if name not in common]
        robust = f"task == {FIXED_POSES} or {fields.equals('robust_rec', 'flex_dominant')}"
        searching = f"{robust} or objfunDen"
        fields.add_group("Refinement", refining, f"task == {REFINE}")
        fields.add_group("Dominant state", [*fixed, *states], searching)
        fields.add_group("Computing", _names("compute"))
        fields.add_group("Other", common)
        fields.restrict(
            {
                "workers": ["scheduler"],
                **{name: [f"task == {REFINE}"] for name in refining},
                **{name: [f"task == {FIXED_POSES}"] for name in fixed},
                **{name: [robust if name in ("all_basins", "mode_series") else searching] for name in states},
            }
        )
        form.addParallelSection(threads=4, mpi=0)

    def _maps(self) -> dict[str, objects.Volume]:
        shown = self._fields.shown(self)
        return {name: value.get() for name, value in shown.items() if is_map(self._fields.settings[name])}

    def _job(self) -> str:
        return "refine" if self.task == REFINE else "dominant"

    def _settings(self) -> dict[str, Any]:
        files = {name: self._inputFolder() / f"{name}.mrc" for name in self._maps()}
        return {**self._values(), **files, "particles": self._inputFolder() / "particles.star"}

    def _check(self) -> None:
        settings, particles = self._settings(), self.inputParticles.get()
        self._checkJob(self._job(), settings)
        if particles.isEmpty():
            raise InputError("The set of particles is empty.")
        if particles.isStreamOpen():
            raise InputError("The set of particles is still growing: schedule this run, or wait until it is closed.")
        if not particles.getSamplingRate():
            raise InputError("The particles have no sampling rate.")
        first, field = particles.getFirstItem(), particles.getXDim() * particles.getSamplingRate()
        if particles.isAmplitudeCorrected():
            raise InputError("The particles' amplitudes were corrected for the CTF: use the uncorrected ones.")
        if particles.hasAlignmentProj() and not first.hasTransform():
            raise InputError("The set claims 3D poses, but its particles have none.")
        if not particles.hasAlignmentProj() and settings.get("search", "local") == "local":
            raise InputError(
                "The particles have no 3D poses to keep or to start from: refine them, searching globally."
            )
        if field and (diameter := settings.get("mask_diameter", 0)) > 1.0001 * field:
            raise InputError(f"--mask-diameter is {diameter:g} Å, wider than the box of {field:.0f} Å.")
        for name, volume in self._maps().items():
            if not volume.getSamplingRate():
                raise InputError(f"{self._fields.settings[name].flag} has no sampling rate.")

    def _work(self) -> None:
        source, scratch = self.inputParticles.get(), Path(self._getTmpPath())
        volumes = {name: listed_volume(volume, scratch / f"{name}.mrc") for name, volume in self._maps().items()}
        particles = listed_particles(source, scratch / "particles.npz", self._inputFolder() / "particles.mrcs")
        particles["results"] = results = scratch / "results.npz"
        summary = self._runJob(self._job(), self._settings(), particles=particles, volumes=volumes)
        run = Run(self.getRunFolder(), summary)
        self._publish(**map_outputs(run), **particle_outputs(self, run, source, results))

    def _summary(self) -> list[str]:
        first, *rest = super()._summary()
        return [first if (self.getJobSummary() or {}).get("trusted", True) else f"*{first}*", *rest]

    def _citations(self) -> list[str]:
        return ["Scheres2012", "Chen2013", "Bovy2011"]
