"""The class-average jobs, on inputs as users have them."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

from simplerobust.cli.app import main
from simplerobust.core.simulate.classes import example_classes
from simplerobust.formats.cavg.classes import read_classes
from simplerobust.formats.cavg.metadata import listed_classes
from simplerobust.formats.cavg.models import load_model, model_text, read_model
from simplerobust.formats.cavg.tables import ANALYSIS_TABLE, FEATURE_TABLE
from simplerobust.jobs import InputError, preset_names
from simplerobust.plots.cavg import figures
from simplerobust.summary import read_summary
from simplerobust.tests.browser import open_report
from simplerobust.tests.class_helpers import (
    CHUNK,
    POOL,
    cavg,
    read_table,
    star_loop,
    write_cryosparc_job,
    write_relion_job,
    write_stack,
)

MODELS = ["general", CHUNK, POOL, "microchunk_pass2"]
JOB = "Class2D/job006/run_it025"


@pytest.fixture(scope="module")
def classes():
    return example_classes(count=24, box=48)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, classes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMPLEROBUST_MODELS", str(tmp_path / "presets"))
    write_stack(tmp_path / "classes.mrcs", classes.images, classes.pixel_size)
    return tmp_path


def column(summary, name):
    return np.array([each[name] for each in summary["classes"]])


def listed(chosen):
    return ",".join(map(str, np.flatnonzero(chosen) + 1))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["model", "data", "optimiser"])
def test_any_file_of_a_relion_job_brings_the_others(kind, classes, project):
    counts = write_relion_job(project / "project", classes)
    before, output = contents(project / "project"), project / "run"
    summary = cavg("apply", project / f"project/{JOB}_{kind}.star", output)
    keep = column(summary, "state") > 0
    assert 0 < keep.sum() < len(keep) and contents(project / "project") == before
    assert column(summary, "pop").tolist() == counts.tolist() and summary["n_particles_selected"] == counts[keep].sum()
    assert summary["pixel_size"] == pytest.approx(classes.pixel_size)
    assert summary["mask_diameter"] == pytest.approx(classes.mask_diameter, abs=0.1)
    assert np.array_equal(mrcfile.read(output / "quality_selected_cavgs.mrc"), classes.images[keep])
    assert np.array_equal(mrcfile.read(output / "quality_rejected_cavgs.mrc"), classes.images[~keep])
    assert read_table(output / FEATURE_TABLE)["state"].tolist() == keep.tolist()
    given, written = (
        starfile.read(project / f"project/{JOB}_data.star"),
        starfile.read(output / "selected_particles.star"),
    )
    expected = given["particles"][given["particles"]["rlnClassNumber"].isin(summary["selected"])].reset_index(drop=True)
    expected["rlnImageName"] = expected["rlnImageName"].str.replace("@", f"@{project}/project/")
    pd.testing.assert_frame_equal(written["particles"], expected)
    pd.testing.assert_frame_equal(written["optics"], given["optics"])


def test_a_selection_keeps_its_class_numbers_and_serves_as_the_manual_choice(classes, project):
    counts = write_relion_job(project, classes)
    dropped = listed(~classes.good)
    first = cavg("apply", f"{JOB}_model.star", "first", keep=listed(classes.good), drop=dropped)
    names = starfile.read("first/selected_particles.star")["particles"]["rlnImageName"]
    assert names.str.endswith("@Extract/particles.mrcs").all() and listed(column(first, "state")) == listed(
        classes.good
    )
    for name in "classes", "particles":
        chosen = cavg("analyze", f"{JOB}_model.star", name, selection=f"first/selected_{name}.star")
        assert column(chosen, "manual_state").tolist() == classes.good.tolist()

    last = first["selected"][-1]
    again = cavg("apply", "first/selected_classes.star", "again", particles=f"{JOB}_data.star", drop=str(last))
    assert column(again, "class").tolist() == first["selected"] and last not in again["selected"]
    assert column(again, "pop").tolist() == counts[classes.good].tolist()


def test_a_cryosparc_job_gives_both_kinds_of_particle_file(classes, project):
    summary = cavg("apply", write_cryosparc_job(project / "P1", classes), "run")
    assert column(summary, "res") == pytest.approx(classes.resolution) and set(column(summary, "pop")) == {3}
    assert summary["pixel_size"] == pytest.approx(classes.pixel_size)
    rows, star = np.load("run/selected_particles.cs"), starfile.read("run/selected_particles.star")["particles"]
    assert sorted(rows["alignments2D/class"] + 1) == sorted(summary["selected"] * 3)
    assert star["rlnDefocusU"].tolist() == (1e4 + rows["uid"]).tolist()
    assert star["rlnImageName"][0] == f"{rows['blob/idx'][0] + 1:06d}@{project}/P1/J4/extract/particles.mrc"
    chosen = cavg("analyze", "P1/J5/J5_020_class_averages.cs", "analysis", selection="run/selected_particles.cs")
    assert chosen["metrics"]["accuracy"] == 1


def test_no_star_file_loses_cryosparcs_aberrations(classes, project):
    source = write_cryosparc_job(project, classes, ctf__tilt_A=np.ones((72, 2), "f4"))
    files = cavg("apply", source, "run")["files"]
    assert (
        "selected_particles.star" not in files
        and np.load("run/selected_particles_passthrough_1.cs")["ctf/tilt_A"].all()
    )


@pytest.mark.parametrize("model", MODELS)
def test_broken_classes_get_a_reason_and_disturb_no_other(model, classes, project):
    broken = classes.images[:5].copy()
    broken[0], broken[1], broken[2, 3, 4], broken[3, 9, 9], broken[4] = 0, 7, np.nan, -np.inf, np.nan
    write_stack(project / "broken.mrcs", np.concatenate([broken, classes.images]), classes.pixel_size)
    clean, mixed = (cavg("apply", f"{name}.mrcs", name, model=model) for name in ("classes", "broken"))
    assert column(mixed, "score")[5:] == pytest.approx(column(clean, "score"), abs=1e-4)
    assert column(mixed, "state").tolist() == [0] * 5 + column(clean, "state").tolist()
    assert all(word in why for word, why in zip(["empty"] * 2 + ["NaN"] * 3, column(mixed, "reason")[:5], strict=True))
    write_stack(project / "nothing.mrcs", broken, classes.pixel_size)
    assert cavg("analyze", "nothing.mrcs", "nothing", model=model, good="1")["selected"] == []


@pytest.mark.parametrize("model", MODELS[:3])
@pytest.mark.parametrize("count", [1, 3, 1000])
def test_sets_of_any_size(model, count, classes, project):
    best = classes.images[classes.good][np.argsort(classes.resolution[classes.good])][:5, 8:41, 8:41]
    write_stack(project / "set.mrcs", np.resize(best, (count, 33, 33)), classes.pixel_size)
    (project / "set.csv").write_text("class,pop\n" + "".join(f"{at + 1},100\n" for at in range(count)))
    summary = cavg("apply", "set.mrcs", "run", model=model, metadata="set.csv", mask_diameter=1000)
    assert summary["n_classes"] == count and summary["n_selected"] > 0 and not column(summary, "hard_reject").any()


@pytest.mark.parametrize("model", MODELS)
def test_the_user_moves_the_threshold_and_overrules_classes(model):
    scores = column(cavg("apply", "classes.mrcs", "first", model=model), "score")
    ranked = np.argsort(-scores) + 1
    threshold = np.unique(scores)[-4:-2].mean()
    summary = cavg(
        "apply", "classes.mrcs", "run", model=model, threshold=threshold, drop=f"{ranked[0]}", keep=f"{ranked[-1]}"
    )
    assert summary["selected"] == sorted([*ranked[1 : (scores > threshold).sum()], ranked[-1]])
    assert all(each["reason"] for each in summary["classes"] if not each["state"])


@pytest.mark.parametrize("model", MODELS[:2])
def test_black_protein_is_recognised_and_the_override_works(model, classes, project):
    write_stack(project / "black.mrcs", -classes.images, classes.pixel_size)
    white = cavg("apply", "classes.mrcs", "white", model=model)
    for protein in "auto", "black", "white":
        black = cavg("apply", "black.mrcs", protein + "_run", model=model, protein=protein)
        same = np.allclose(column(black, "score"), column(white, "score"), atol=1e-4)
        assert same == black["inverted"] == (protein != "white")


def test_general_learns_an_unusual_taste_and_proves_it_on_other_tables(project):
    for seed in 1, 2, 3:
        made = example_classes(count=24, box=48, seed=seed, good_share=0.8)
        write_stack(project / f"{seed}.mrcs", made.images, made.pixel_size)
        scores = column(cavg("apply", f"{seed}.mrcs", f"applied{seed}"), "score")
        cavg("analyze", f"{seed}.mrcs", f"set{seed}", good=listed(scores > np.quantile(scores, 0.7)))
    learned = cavg("learn", ["set1", f"set2/{ANALYSIS_TABLE}", "set3"], "learned")
    assert learned["base_model"] == "general" and learned["held_out_score"] > learned["base_score"] + 0.1
    # The held-out score is what a model from the other tables really achieves.
    cavg("learn", ["set1", "set2"], "two")
    tested = cavg("analyze", "3.mrcs", "tested", model="two/model.txt", metadata="set3/classes.csv")
    assert tested["metrics"]["balanced_accuracy"] == pytest.approx(learned["datasets"][2]["held_out"])
    assert cavg("learn", ["set1", "set2"], "linear", model=POOL)["model"] == "pool_learned_v1"
    with pytest.raises(InputError, match="give each table once"):
        cavg("learn", ["set1", "set1"], "twice")
    with pytest.raises(InputError, match="holds the input"):
        cavg("learn", ["set1"], "set1", overwrite=True)
    with pytest.raises(InputError, match="holds the input"):
        cavg("learn", ["set3"], "two", model="two/model.txt", overwrite=True)


def test_unsure_classes_count_neither_way(classes, project):
    states = ["unsure"] * 4 + classes.good[4:].astype(int).tolist()
    (project / "labels.csv").write_text("class,manual_state\n" + "".join(f"{n},{s}\n" for n, s in enumerate(states, 1)))
    summary = cavg("analyze", "classes.mrcs", "run", metadata="labels.csv")
    assert summary["metrics"]["accuracy"] == (column(summary, "state") == classes.good)[4:].mean()
    assert read_table(f"run/{ANALYSIS_TABLE}")["class"].tolist() == list(range(5, 25))
    assert cavg("learn", "run", "learn")["base_score"] == pytest.approx(summary["metrics"]["balanced_accuracy"])
    assert cavg("analyze", "classes.mrcs", "again", metadata="run/classes.csv")["metrics"] == summary["metrics"]


def test_promotion_names_a_model_and_replaces_none_unasked(project):
    for name, preset in ("first", POOL), ("second", "general"):
        (project / f"{name}.txt").write_text(model_text(load_model(preset)))
    main(["cavg", "promote", "first.txt", "--name", "Ours", "--fortran"])
    assert preset_names()[0] == "general" and preset_names()[-1] == "Ours"
    assert load_model("ours") == replace(read_model(project / "first.txt"), name="Ours")
    assert cavg("apply", "classes.mrcs", "run", model="Ours")["model"] == "Ours"
    assert "spec%boundary_margin = 1.700000E+00" in (project / "promote_Ours/builtin_simple.f90").read_text()
    subprocess.run(["git", "apply", "promote_Ours/builtin.patch"], check=True)
    assert read_model(project / "simplerobust/formats/cavg/presets/Ours.txt") == load_model("Ours")

    before = contents(project / "presets")
    for settings, message in (
        ({"name": "OURS"}, "pass --replace"),
        ({"name": "General", "replace": True}, "built-in"),
        ({"name": "../ours"}, "must be a letter"),
        ({"name": "Ours", "replace": True, "fortran": True}, "SIMPLE cannot run"),
    ):
        with pytest.raises(InputError, match=message):
            cavg("promote", "second.txt", "refused", **settings)
        assert contents(project / "presets") == before
    cavg("promote", "second.txt", "replaced", name="Ours", replace=True)
    assert load_model("Ours") == replace(load_model("general"), name="Ours")
    assert [(project / "replaced/replaced_model.txt").read_bytes()] == list(before.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("apply absent.mrcs", "no such file"),
        ("apply many.mrcs", "1 to 5,000 classes"),
        ("apply map.mrc", "looks like a 3D map"),
        ("apply oblong.mrcs", "must be square"),
        ("apply beyond.star", "classes.mrcs is not in its stack of 24"),
        ("apply unsized.mrcs --model pool_default_v2", "give --pixel-size"),
        ("apply classes.mrcs --model pool_default_v2 --mask-diameter 12", "is it in Å?"),
        ("apply classes.mrcs --model best", "neither a file nor a preset (general, "),
        ("apply classes.mrcs --threshold -1", "between 0 and 1"),
        ("apply classes.mrcs --keep 0", "class 0, which is not in this set (1 to 24)"),
        ("apply classes.mrcs --keep 2-5 --drop 5", "Class 5 is in both"),
        ("apply classes.mrcs --drop 3..5", "such as 3,7,10-12"),
        ("apply classes.mrcs --particles other.star", "different jobs"),
        ("apply classes.mrcs --particles refined.star", "give the 2D job's particles"),
        ("apply other.star", "as --particles"),
        ("analyze classes.mrcs", "needs a manual selection"),
        ("analyze classes.mrcs --selection other.star", "selects class 30"),
        ("learn other.star", "neither an analysis table"),
        ("promote other.star --name ours", "not a model file"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, classes, project, capsys):
    write_stack(project / "many.mrcs", np.zeros((5001, 2, 2)))
    write_stack(project / "map.mrc", np.exp(-np.square(np.mgrid[-8:8, -8:8, -8:8]).sum(0) / 20))
    write_stack(project / "oblong.mrcs", classes.images[:, 1:])
    write_stack(project / "unsized.mrcs", classes.images)
    names = [f"{number}@classes.mrcs" for number in (1, 59, 2)]
    (project / "beyond.star").write_text(star_loop("", rlnReferenceImage=names))
    (project / "other.star").write_text(star_loop("", rlnImageName=names, rlnClassNumber=[1, 30, 2]))
    (project / "refined.star").write_text(
        star_loop("", rlnImageName=names, rlnClassNumber=[1] * 3, rlnAngleTilt=[1, 2, 3])
    )
    with pytest.raises(SystemExit) as stop:
        main(["cavg", *arguments.split(), "--output", "run"])
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and message in line and not (project / "run").exists()


def test_public_files_are_read_or_refused_with_the_cause(shared, project):
    data = shared / "data"
    for folder in (data / "class_averages").iterdir():
        for stack in folder.glob("*.mrcs"):
            assert len(read_classes(stack, None, []).images) == len(pd.read_csv(folder / "labels.csv"))
    betagal = data / "class_averages/betagal_relion/run_it025_model.star"
    summary = cavg("apply", betagal, "run", model=CHUNK, mask_diameter=200, data_folder=data / "particles/betagal")
    golden = shared / "reference/cavg/betagal"
    assert column(summary, "pop").tolist() == pd.read_csv(golden / "classes.csv")["pop"].tolist()
    assert column(summary, "state").tolist() == read_table(golden / "corrected/features_chunk.txt")["state"].tolist()
    assert not summary["notes"]

    causes = {
        "relion5_class3d_model.star": "3D job",
        "relion_refine3d_half1_model.star": "3D job",
        "relion_select_class_averages.star": "class_averages.mrcs, which was not found",
        "relion31_class2d_optimiser.star": "model file that was not found",
        "relion30_postprocess.star": "lists no class averages",
        "EMD-3001.map": "must be square",
    }
    for path in [*(data / "metadata").iterdir(), *(data / "maps").iterdir()]:
        with pytest.raises(InputError, match=causes.get(path.name, "lists particles|looks like a 3D map")):
            read_classes(path, None, [])
    selection = shutil.copy(data / "metadata/relion_select_class_averages.star", project / "selection.star")
    table = starfile.read(selection)
    write_stack(project / "Select/job030/class_averages.mrcs", np.arange(len(table))[:, None, None] * np.ones((16, 16)))
    found = read_classes(selection, None, [])
    assert found.numbers.tolist() == table["rlnClassNumber"].tolist()
    assert found.images[:, 0, 0].tolist() == list(range(len(table)))


def test_reports_open_offline_and_figures_draw(classes, project):
    name = "=<script>alert(1)<,>.mrcs"
    shutil.copy("classes.mrcs", name)
    summary = cavg("analyze", name, "analyze", good=listed(classes.good), model=CHUNK)
    cavg("learn", "analyze", "learn")
    cavg("promote", "learn", "promote", name="ours", fortran=True)
    text = open_report(project / "analyze/report.html")
    ranked = sorted(summary["classes"], key=lambda each: -each["score"])
    assert [int(line[6:]) for line in text.splitlines() if line[:6] == "Class "] == [each["class"] for each in ranked]
    assert all(words in text for words in (name, "Confusion matrix", *column(summary, "reason")))
    assert read_table(f"analyze/{ANALYSIS_TABLE}")["dataset_id"].str.fullmatch(r"[\w/]+").all()
    assert "Feature policies" in open_report(project / "learn/report.html")
    assert "spec%name = 'ours'" in open_report(project / "promote/report.html")
    for draw in figures.gallery, figures.scores, figures.confusion, figures.weights, figures.datasets:
        figure = draw(project / ("learn" if draw in (figures.weights, figures.datasets) else "analyze"))
        figure.savefig(project / "figure.png", dpi=30)
        assert figure.axes[0].has_data()


def test_the_report_gives_the_options_that_repeat_a_choice_made_in_it(project):
    scores = column(cavg("apply", "classes.mrcs", "first", drop="1"), "score")
    best, worst = np.argmax(scores[1:]) + 2, np.argmin(scores[1:]) + 2
    page = project / "first/report.html"
    user = f"""<script>
        slider.value = 0.9; slider.dispatchEvent(new Event("input"));
        for (const number of [{best}, {worst}]) document.querySelector(`[data-class="${{number}}"]`).click();
    </script>"""
    page.write_text(page.read_text("utf-8") + user, "utf-8")
    options, good = re.findall(r"run cavg \w+ with (--.*)", open_report(page))
    main(["cavg", "apply", "classes.mrcs", "--output", "second", *options.split()])
    expected = {*np.flatnonzero(scores >= 0.9) + 1, worst} - {1, best}
    assert set(read_summary(project / "second")["selected"]) == expected
    assert listed_classes(good.split()[1], np.arange(1, 25), "--good").tolist() == [n in expected for n in range(1, 25)]


def test_apply_loads_no_slow_library():
    script = "import sys; from simplerobust.cli.app import main; main('cavg apply classes.mrcs --output run'.split())"
    script += "; assert not {'numba', 'pandas', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
