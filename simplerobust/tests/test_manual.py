"""The manual's commands run, and its links lead somewhere.

A page's ``sh`` and ``python`` blocks run in order in one folder, unless they have the option ``:class: not-run``.
A module ``manual_PAGE.py`` beside this one may add files to that folder, with ``prepare(folder, request)``.
"""

import re
import shlex
import shutil
import subprocess
import textwrap
from importlib import import_module
from itertools import takewhile
from pathlib import Path

import pytest

from simplerobust.cli.app import main
from simplerobust.core.imaging import masks
from simplerobust.formats.mrc import write_mrc
from simplerobust.tests.helpers import BOX, PIXEL

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.rst"), *ROOT.glob("docs/*.rst")])
NEVER_RUN = {"README", "development", "speed", "accuracy"}  # their commands are CI itself, and the benchmarks
BLOCK = re.compile(r"^( *)\.\. code(?:-block)?:: (sh|python)\n((?:\1 +:.*\n)*)((?:\n|\1 +.*\n)+)", re.MULTILINE)


def blocks(page):
    """Each block's language, its text, and whether it is run."""
    return [
        (language, textwrap.dedent(text), "not-run" not in options and page.stem not in NEVER_RUN)
        for _, language, options, text in BLOCK.findall(page.read_text(encoding="utf-8"))
    ]


def commands(text):
    lines = [(line, shlex.split(line, comments=True)) for line in text.replace("\\\n", " ").splitlines()]
    return [(line, words) for line, words in lines if words]


@pytest.fixture(scope="module")
def example(simulate):
    return simulate([0, 30], [0.65, 0.35], count=900, snr=0.2)


@pytest.mark.parametrize("page", [p for p in PAGES if any(run for *_, run in blocks(p))], ids=lambda page: page.stem)
def test_the_commands_run(page, example, request, tmp_path, monkeypatch):
    for name, source in (("particles.star", example.unaligned), ("run_data.star", example.posed)):
        shutil.copy(source, tmp_path / name)
        shutil.copy(source.with_suffix(".mrcs"), tmp_path)
    shutil.copy(example.reference, tmp_path / "start.mrc")
    write_mrc(tmp_path / "focus.mrc", masks.sphere(BOX, 0.8), PIXEL, "focus")
    write_mrc(tmp_path / "solvent.mrc", masks.sphere(BOX, 0.85), PIXEL, "solvent")
    monkeypatch.chdir(tmp_path)
    if Path(__file__).with_name(f"manual_{page.stem}.py").exists():
        import_module(f"{__package__}.manual_{page.stem}").prepare(tmp_path, request)
    names = {}
    for language, text, _ in filter(lambda block: block[2], blocks(page)):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for line, words in commands(text):
            if words[0].startswith("relion_"):
                request.getfixturevalue("relion")
            if words[0] == "simplerobust" and not re.search(r"[|>*?$&;]", line):
                main(words[1:])
            else:
                subprocess.run(["bash", "-ec", line], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_that_are_not_run_have_real_options(page, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for language, text, _ in filter(lambda block: not block[2], blocks(page)):
        if language == "python":
            compile(text, page.name, "exec")
            continue
        for _, words in commands(text):
            if words[0] == "simplerobust":
                main([*takewhile(str.isalpha, words[1 : 2 + (words[1:2] == ["cavg"])]), "--help"])
                known = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
                assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_their_headings(page):
    for name, anchor in re.findall(r"<([\w./]+\.rst)#?([\w-]*)>`_", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^(.+)\n[-=~]{3,}$", (page.parent / name).read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"\W+", "-", heading.lower()).strip("-") for heading in headings)]
