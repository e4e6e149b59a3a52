"""Runs every protocol on simulated data, and photographs its windows. It needs Scipion's Python and a display:

    SIMPLEROBUST_HOME=$PWD/.venv xvfb-run -a -s "-screen 0 1400x1600x24" \\
        .scipion/python3.8/bin/python docs/make_screenshots.py docs/images

With --all it keeps every form, viewer, figure, table and wizard, not only those of the manual.
"""

import argparse
import os
import re
import sys
import tempfile
import time
import tkinter as tk
import traceback
from pathlib import Path
from unittest import mock

from PIL import ImageGrab

from simplerobust.tests.scipion.home import scipion_environment

MANUAL = {"form_FlexDominantRefine3D", "viewer_FlexDominantRefine3D", "form_CavgQualityApply"}


def make_runs():
    from pyworkflow.object import Pointer

    from simplerobust import protocols
    from simplerobust.tests.scipion.classes import Classified
    from simplerobust.tests.scipion.project import ProjectTest

    class Example(ProjectTest):
        pass

    Example.setUpClass()
    data, classified = Example.simulated([0, 30], [0.62, 0.38], 1600, snr=0.4), Classified(Example, seed=1)
    inputs = {
        "inputParticles": Example.particles(data),
        "referenceVolume": Example.volume(data.folder / "reference.mrc", 7.0),
    }
    refine = Example.launched(protocols.FlexDominantRefine3D, **inputs, maxRounds=3, numberOfThreads=1)
    classes, good = classified.classes(), classified.averages(rows=classified.example.good.nonzero()[0])
    apply = Example.launched(protocols.CavgQualityApply, inputClasses=classes)
    analyze = Example.launched(protocols.CavgQualityAnalyze, inputClasses=classes, inputSelection=good)
    learn = Example.launched(protocols.CavgQualityLearn, inputTables=[Pointer(analyze, extended="outputTable")])
    model = Pointer(learn, extended="outputModel")
    promote = Example.launched(protocols.CavgQualityPromote, inputModel=model, name="our_lab")
    return Example.proj, [refine, apply, analyze, learn, promote]


def fail(*error):
    """Tk would print an error in a callback, and carry on."""
    traceback.print_exception(*error[-3:])
    sys.stderr.flush()
    os._exit(1)


class Camera:
    def __init__(self, folder, everything):
        self.folder, self.everything = folder, everything

    def shoot(self, window, name):
        window.withdraw()
        window.geometry("+0+0")
        window.deiconify()
        window.lift()
        for _ in range(4):
            window.update()
            time.sleep(0.03)
        x, y = window.winfo_rootx(), window.winfo_rooty()
        if self.everything or name in MANUAL:
            picture = ImageGrab.grab((x, y, x + window.winfo_width(), y + window.winfo_height()), xdisplay="")
            picture.quantize(128).save(self.folder / f"{name}.png", optimize=True)


def show_form(camera, main, run):
    from pyworkflow.gui.dialog import RESULT_YES
    from pyworkflow.gui.form import FormWindow

    name = run.getClassName()
    form = FormWindow(run.getClassLabel(), run, lambda *_, **__: None, main)
    camera.shoot(form.root, f"form_{name}")
    for field, wizard in form.wizards.items():

        def accept(field=field):
            if (dialog := form.root.grab_current()) is None:  # it is not on the screen yet
                form.root.after(100, accept)
                return
            camera.shoot(dialog, f"wizard_{name}_{field}")
            if hasattr(dialog, "tree"):
                dialog.tree.selection_set(dialog.tree.get_children()[-1])
            dialog._handleResult(RESULT_YES)

        form.root.after(300, accept)
        wizard().show(form)
        print(f"{name}.{field} = {getattr(run, field).get()}")
    run.expertLevel.set(1)
    form._checkAllChanges()
    form.root.geometry(f"{form.root.winfo_width()}x{1550 if '3D' in name else 750}")
    camera.shoot(form.root, f"form_{name}_advanced")
    form.close()


def show_viewer(camera, main, run):
    import pwem

    name = run.getClassName()
    viewer = pwem.Domain.findViewers(run, "tkinter")[0](project=main.project, protocol=run, parent=main)
    with mock.patch.object(tk.Misc, "mainloop"):  # which would wait for a user
        viewer.visualize(run, windows=main)
    window = viewer.formWindow
    camera.shoot(window.root, f"viewer_{name}")
    for field in list(viewer._getVisualizeDict())[1:]:  # the first opens a browser
        window.widgetDict[field]._visualizeVar()
        title = viewer.getParam(field).getLabel()
        children = [*window.root.winfo_children(), *tk._default_root.winfo_children()]
        (view,) = [child for child in children if isinstance(child, tk.Toplevel) and child.title() == title]
        camera.shoot(view, f"view_{name}_{re.sub(r'[^a-z]+', '_', title.lower())}")
        view.destroy()
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    camera = Camera(arguments.folder.absolute(), arguments.all)
    camera.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(scipion_environment(Path(home)))
        project, runs = make_runs()
        import pyworkflow.gui.project  # noqa: F401 (the forms' imports are circular without it)
        from pyworkflow.gui import Window

        tk.Tk.report_callback_exception = fail
        # A bare window stands in for the project's, which would listen on the network.
        window = Window("Example")
        window.project = project
        for run in runs:
            show_viewer(camera, window, run)
            show_form(camera, window, run)


if __name__ == "__main__":
    main()
