"""The engine, as the plugin's tests use it for inputs and for results to compare with."""

import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pwem

from simplerobust.launcher.engine import environment
from simplerobust.summary import read_summary

BOX, PIXEL = 32, 7.0


def engine():
    return pwem.Domain.getPlugins()["simplerobust"].Plugin.getEngine()


def made(function, parent, **keywords):
    """What a function of `simplerobust.tests.for_scipion` returns, and the new `folder` that holds its files."""
    engine().require()
    folder = Path(tempfile.mkdtemp(prefix=f"{function} ", dir=parent))
    module = engine().program.with_name("python"), "-P", "-m", "simplerobust.tests.for_scipion"
    subprocess.run([*module, function, folder, json.dumps(keywords, default=str)], check=True, env=environment())
    with np.load(folder / "made.npz") as file:
        return SimpleNamespace(folder=folder, **{name: value[()] for name, value in file.items()})


def command(job, source, output, *options):
    """The summary of a run at the command line."""
    words = [engine().program, *job.split(), source, "--output", output, "--threads", 1, *options]
    subprocess.run(list(map(str, words)), check=True, env=environment(), stdout=subprocess.DEVNULL)
    return read_summary(output)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]
