"""Finding the engine, and what passes between it and Scipion."""

import os
import sys
from pathlib import Path
from unittest import mock

import pyworkflow

from simplerobust import __version__
from simplerobust.errors import InputError
from simplerobust.launcher.engine import Engine, environment
from simplerobust.plugin import Plugin
from simplerobust.protocols import CavgQualityLearn
from simplerobust.tests.scipion.project import ProjectTest


class TestSimplerobustEngine(ProjectTest):
    def home(self, name, script=None):
        (self.folder / name / "bin").mkdir(parents=True)
        if script:
            (program := self.folder / name / "bin/simplerobust").write_text(script)
            program.chmod(0o755)
        return self.folder / name

    def test_an_engine_that_cannot_be_used_is_named_in_the_form(self):
        for home, message in (
            (self.home("empty"), "is not installed"),
            (self.home("older", "#!/bin/sh\necho simplerobust 0.0.1"), f"0.0.1, but the plugin is {__version__}"),
            (self.home("moved", "#!/nowhere/python"), "does not start (No such file"),
            (self.home("broken", "#!/bin/sh\necho no libpython >&2; exit 1"), "does not start (no libpython)"),
        ):
            with mock.patch.dict(Plugin.getVars(), SIMPLEROBUST_HOME=str(home)):
                (error,) = self.form(CavgQualityLearn).validate()
            assert message in error and str(home) in error and "installb" in error and "SIMPLEROBUST_HOME" in error

    def test_an_engine_that_dies_is_reported(self):
        for name, end, message in (("killed", "kill -9 $$", "killed by signal 9"), ("failed", "exit 1", "error log")):
            home = self.home(name, f'#!/bin/sh\n[ "$1" = --version ] || {end}\necho simplerobust {__version__}')
            with self.assertRaisesRegex(InputError, message):
                Engine(home).ask("presets", padding="x" * 2**20)

    def test_scipions_python_and_libraries_do_not_reach_the_engine(self):
        (self.folder / "json.py").write_text("raise SystemExit(1)")
        own = [f"{pyworkflow.Config.SCIPION_HOME}/software/lib", f"{sys.prefix}/lib" * (sys.prefix != "/usr")]
        paths = {"PYTHONPATH": str(self.folder), "PYTHONHOME": sys.prefix}
        with mock.patch.dict(os.environ, **paths, LD_LIBRARY_PATH=":".join([*own, "/opt/site/lib"])):
            assert environment()["LD_LIBRARY_PATH"] == "/opt/site/lib"
            assert Plugin.getEngine().ask("presets")[:3] == ["general", "chunk_default_v2", "pool_default_v2"]

    def test_the_plugin_loads_nothing_of_the_engine(self):
        loaded = {name.split(".")[1] for name in sys.modules if name.startswith("simplerobust.")}
        assert "protocols" in loaded and not loaded & {"core", "formats", "jobs", "plots", "cli"}
        assert Path(Plugin.getHome("bin/simplerobust")).is_file()
