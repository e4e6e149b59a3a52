"""Every form, viewer, figure, table and wizard opens, with neither Xmipp nor Java."""

import shutil
import subprocess
import sys

import numpy as np
from PIL import Image

from simplerobust import protocols
from simplerobust.tests.needs import CHECKOUT, require


def test_every_window_opens(tmp_path):
    script = CHECKOUT / "docs/make_screenshots.py"
    require(script.is_file() and shutil.which("xvfb-run"), "the checkout and Xvfb")
    display = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1400x1600x24"]
    printed = subprocess.check_output([*display, sys.executable, script, tmp_path, "--all"], text=True, timeout=900)
    pictures = {path.stem: np.array(Image.open(path).convert("L")) for path in tmp_path.glob("*.png")}
    assert {f"{kind}_{name}" for kind in ("form", "viewer") for name in protocols.__all__} <= set(pictures)
    for word in (
        "maps",
        "views_of_each_state",
        "basins",
        "convergence",
        "gallery",
        "threshold",
        "confusion",
        "weights",
    ):
        assert any(name.startswith("view_") and word in name for name in pictures), word
    assert all(picture.std() > 10 and np.median(picture) > 0 for picture in pictures.values())
    chosen = dict(line.split(" = ") for line in printed.splitlines() if " = " in line)
    assert (
        150 < float(chosen["FlexDominantRefine3D.maskDiameter"]) < 224 and chosen["CavgQualityApply.model"] == "our_lab"
    )
