"""The files that docs/classes.rst uses."""

import numpy as np

from simplerobust.core.simulate.classes import example_classes
from simplerobust.tests.class_helpers import star_loop, write_relion_job


def prepare(folder, request):
    request.getfixturevalue("monkeypatch").setenv("SIMPLEROBUST_MODELS", str(folder / "presets"))
    first, second = (example_classes(count=24, box=48, seed=seed) for seed in (0, 1))
    write_relion_job(folder, first, "Class2D/job006")
    write_relion_job(folder, second, "Class2D/job012")
    chosen = np.flatnonzero(first.good) + 1
    names = [f"{number}@Class2D/job006/run_it025_classes.mrcs" for number in chosen]
    (folder / "Select/job007").mkdir(parents=True)
    (folder / "Select/job007/class_averages.star").write_text(
        star_loop("", rlnReferenceImage=names, rlnClassNumber=chosen)
    )
