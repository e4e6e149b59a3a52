"""The report in a browser, and progress in a log."""

import shutil

import pytest

from simplerobust.cli import display
from simplerobust.tests.browser import open_report
from simplerobust.tests.helpers import run

AWKWARD = "<img src=x onerror=alert(1)> & {{ 7 }}.star"


def test_an_accepted_run_opens_with_its_verdict_and_file_names_as_text(two_states, tmp_path):
    star = shutil.copy(two_states.posed, tmp_path / AWKWARD)
    summary = run("dominant", star, tmp_path / "run", data_folder=two_states.folder, all_basins=True)
    text = open_report(shutil.copy(tmp_path / "run/report.html", tmp_path / "alone.html"))
    _, verdict, *_ = filter(None, text.splitlines())
    assert verdict.startswith("Both half sets found the same dominant state: 6") and "95% interval" in verdict
    assert AWKWARD in text and summary["methods"] in text and "state02.mrc" in text
    assert f"{summary['dominant']['particles']} particles" in summary["methods"]


def test_a_fallback_opens_with_its_reason(rigid, tmp_path):
    summary = run("refine", rigid.posed, tmp_path, reference=rigid.reference, max_rounds=1)
    _, verdict, *_ = filter(None, open_report(tmp_path / "report.html").splitlines())
    assert verdict.startswith("No dominant state was separated.") and "does not rule out" in verdict
    assert "for 1 round, without reaching convergence" in summary["methods"]
    assert "model-selected" not in summary["methods"]


def test_the_browser_notices_requests_and_errors(tmp_path):
    (tmp_path / "page.html").write_text('<img src="absent.png"><script>absent()</script>')
    with pytest.raises(AssertionError, match=r"request: file:.*absent\.png.*absent is not defined"):
        open_report(tmp_path / "page.html")


def test_a_log_has_few_plain_lines_that_tell_the_time_left(capsys, monkeypatch):
    now = 0
    monkeypatch.setattr(display, "monotonic", lambda: now)
    with display.Display() as shown:
        shown.stage("Round 1", 3600)
        for now in range(1, 3601):  # noqa: B007
            shown.advance(1)
        shown.note("[red]\x1b[2J\udcff.star")
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["[0:00:00] Round 1", "[0:00:20] Round 1: 1%, about 60 min left"]
    assert len(lines) < 15 and lines[-1] == "[red]?[2J?.star"
