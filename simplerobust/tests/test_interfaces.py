"""The command line, run folders, the report and the package."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from simplerobust import __version__, launcher
from simplerobust.cli.app import main
from simplerobust.cli.scipion.description import description
from simplerobust.jobs import InputError, ReconstructSettings
from simplerobust.tests.helpers import run
from simplerobust.tests.needs import CHECKOUT, require


def test_the_demo_beats_the_standard_map(tmp_path, capsys):
    main(["demo", "--output", str(tmp_path)])
    truth = json.loads((tmp_path / "summary.json").read_text())["truth"]
    assert truth["dominant"]["arm_fsc"] > 0.97 > truth["standard"]["arm_fsc"]
    assert abs(truth["dominant"]["impurity"]) < 0.06 and truth["standard"]["impurity"] > 0.2
    assert "Dominant map" in capsys.readouterr().out
    assert (tmp_path / "report.html").read_text().count("data:image/png") >= 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reconstruct absent.star", "absent.star: no such file"),
        ("reconstruct {posed} --bogus", "--bogus"),
        ("reconstruct {posed} --threads 0", "--threads is 0, but must be 1 to 1024"),
        ("reconstruct {posed} --threads many", "--threads"),
        ("reconstruct {posed} --symmetry X9", "Unknown symmetry"),
        ("reconstruct {posed} --mask-diameter 900", "for this box"),
        ("reconstruct {posed} --mask-diameter nan", "--mask-diameter is nan"),
        ("reconstruct {reference}", "STAR file"),
        ("dominant {unaligned}", "has no 3D poses"),
        ("dominant {posed} --neigs 5", "--neigs applies only with --embedding pixel_graph"),
        ("dominant {posed} --focus-mask {reference}", "is not a mask"),
        ("reconstruct {posed} --solvent-mask {reference}", "is not a mask"),
        ("reconstruct {posed} --bfactor 80", "must be -3000 to 0"),
        ("dominant {posed} --symmetry-expand", "needs a --symmetry"),
        ("refine {posed} --reference {reference} --symmetry D2", "does not have D2 symmetry"),
        ("refine {posed} --reference {reference} --robust-rec none --all-basins", "apply only with --robust-rec"),
        ("refine {posed} --reference {reference} --robust-rec-prior 1", "needs --robust-rec-period"),
        ("refine {posed}", "--reference"),
        ("refine {posed} --reference {posed}", "MRC file"),
        ("refine {posed} --reference {reference} --robust-rec maybe", "one of flex_dominant, none"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, rigid, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        main([*arguments.format(**vars(rigid)).split(), "--output", str(tmp_path / "run")])
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and message in line and not (tmp_path / "run").exists()


def test_settings_check_themselves():
    with pytest.raises(InputError, match="--threads must be of type int"):
        ReconstructSettings(particles="a.star", output="run", threads=1.5)


def test_an_earlier_run_is_replaced_only_when_asked_and_only_by_a_whole_one(rigid, tmp_path):
    output = tmp_path / "run"
    run("dominant", rigid.posed, output)
    (output / "notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in output.iterdir()}
    for particles, overwrite, message in (
        (rigid.posed, False, "is not empty"),
        (rigid.unaligned, True, "no 3D poses"),
        (output / "dominant_particles.star", True, "holds the input"),
    ):
        with pytest.raises(InputError, match=message):
            run("reconstruct", particles, output, overwrite=overwrite)
        assert before == {path.name: path.read_bytes() for path in output.iterdir()}
    summary = run("reconstruct", rigid.posed, output, overwrite=True)
    assert {path.name for path in output.iterdir()} == {*summary["files"], "notes.txt"}


def test_file_names_stay_text(rigid, tmp_path, capsys):
    star = shutil.copy(rigid.posed, tmp_path / "<b>[red]&.star")
    main(["reconstruct", str(star), "--data-folder", str(rigid.folder), "--output", str(tmp_path / "[bold]run")])
    assert "&lt;b&gt;[red]&amp;.star" in (tmp_path / "[bold]run/report.html").read_text()
    assert "[bold]run" in capsys.readouterr().out


def test_help_loads_no_numerical_library():
    script = "import sys; from simplerobust.cli.app import main; main(['refine', '--help'])"
    script += "; assert 'numpy' not in sys.modules"
    assert (
        "--robust-rec"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_the_plugins_description_of_the_settings_is_current():
    assert (Path(launcher.__file__).with_name("settings.json")).read_text(encoding="utf-8") == description()


def test_the_changelog_begins_with_this_version():
    """The plugin knows its engine by the version alone, so no release may keep the last one's."""
    require((changelog := CHECKOUT / "CHANGELOG.rst").is_file(), "the checkout")
    assert re.search(r"^[\d.]+$", changelog.read_text(encoding="utf-8"), re.MULTILINE)[0] == __version__
    assert subprocess.check_output([sys.executable, "-m", "simplerobust", "--version"]).split()[1:] == [
        __version__.encode()
    ]


def test_the_engine_stops_when_scipion_is_gone(tmp_path):
    request = {"name": "run", "arguments": {"job": "demo", "settings": {"output": str(tmp_path / "run")}}}
    command = sys.executable, "-m", "simplerobust", "--serve-scipion"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as engine:
        print(json.dumps(request), file=engine.stdin, flush=True)
        assert "log" in json.loads(engine.stdout.readline())
        engine.stdin.close()
        assert engine.wait(120) and not (tmp_path / "run/summary.json").exists()


def test_the_manuals_table_of_settings_is_current():
    docs = Path(__file__).parents[2] / "docs"
    if not docs.is_dir():
        pytest.skip("needs the checkout")
    assert subprocess.check_output([sys.executable, docs / "make_settings.py"]) == (docs / "settings.rst").read_bytes()
