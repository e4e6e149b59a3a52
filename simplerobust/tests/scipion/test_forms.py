"""The forms that Scipion builds from the engine's settings."""

from pathlib import Path

import pwem
from pyworkflow.protocol import LEVEL_NORMAL

from simplerobust import protocols
from simplerobust.launcher.declared import declarations
from simplerobust.protocols import FlexDominantRefine3D
from simplerobust.protocols.forms import field_name
from simplerobust.protocols.refine3d import FIXED_POSES
from simplerobust.tests.scipion.project import ProjectTest


def shown(protocol):
    """The fields of the form's Input tab that it would show."""
    names = [name for name, _ in protocol.getDefinition().iterParams()]
    names = [name for name in names if name not in ("runName", "runMode", "hostName", "numberOfThreads")]
    return {name for name in names if protocol.evalParamCondition(name) and protocol.evalExpertLevel(name)}


class TestSimplerobustForms(ProjectTest):
    def test_scipion_finds_the_protocols_and_their_viewers(self):
        for name in protocols.__all__:
            protocol = self.form(pwem.Domain.getProtocols()[name])
            assert pwem.Domain.findViewers(protocol, "tkinter")[0].__module__.startswith("simplerobust")
            assert name in (Path(protocols.__file__).parents[1] / "protocols.conf").read_text()
            assert Path(protocol.getPluginLogoPath()).is_file() and protocol.allowThreads
            assert protocol.validate() and protocol.summary() == ["No results yet."]
            assert all(field.getHelp() for name, field in protocol.getDefinition().iterParams() if field.getLabel())
        assert len(protocols.__all__) == 5 and len(protocol.getPlugin().getTemplates()) == 1

    def test_every_3d_setting_has_a_field(self):
        protocol = self.form(FlexDominantRefine3D)
        settings = {each.name for kind in ("refine", "dominant") for each in declarations(kind)}
        missing = {name for name in settings if protocol.getParam(field_name(name)) is None}
        assert missing == {"particles", "data_folder", "phase_flipped", "output", "overwrite", "resume", "threads"}

    def test_an_untouched_form_has_the_command_lines_defaults(self):
        for task, kind in enumerate(("refine", "dominant")):
            values = self.form(FlexDominantRefine3D, task=task)._values()
            defaults = {each.name: each.default for each in declarations(kind)}
            assert {name for name, value in values.items() if value != defaults[name]} == {"output", "threads"}

    def test_fields_show_only_where_they_apply(self):
        def fields(level=1, **values):
            return shown(self.form(FlexDominantRefine3D, expertLevel=level, **values))

        first = {"inputParticles", "task", "referenceVolume", "symmetry", "maskDiameter", "solventMask", "focusMask"}
        assert fields(LEVEL_NORMAL) == first
        assert {"referenceVolume", "maxRounds", "robustRec"} <= fields() - fields(task=FIXED_POSES)
        assert fields(task=FIXED_POSES) - fields() == {"symmetryExpand"}
        assert {"neigs", "lp"} <= fields(embedding=1) - fields() and "maxModes" not in fields(embedding=1)
        assert fields(scheduler="slurm") - fields() == {"workers", "workerThreads", "workerMemory", "slurmOptions"}
        assert {"memory", "scratch", "scheduler", "partitions"} <= fields(task=FIXED_POSES)
        assert fields(objfunDen=True) - fields() == {"objfunDenW"}
        assert "objfunDenW" not in fields(objfunDen=True, embedding=1)
        assert {"allBasins", "focusMask", "robustRecStart", "kNn"} <= fields() - fields(robustRec=1)

    def test_stored_choices_keep_their_meaning(self):
        """A project stores a choice by its position, so a list may only grow at its end."""
        protocol = self.form(FlexDominantRefine3D)
        for name, stored in {
            "robustRec": "flex_dominant none",
            "search": "auto global local",
            "protein": "auto white black",
            "embedding": "low_rank pixel_graph",
            "estimator": "local_linear responsibility",
            "density": "deconvolved graph",
            "bandwidthMode": "ferguson median",
        }.items():
            assert " ".join(protocol.getParam(name).choices).startswith(stored)
