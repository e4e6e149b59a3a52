"""Files as users have them: the clean result, or one line that names the cause."""

import pickle
import re
import warnings
from dataclasses import replace
from pathlib import Path

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile

from simplerobust.core.imaging.rotations import from_euler
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.imaging.volumes import shell_correlation
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import MrcFile, read_map
from simplerobust.formats.particle_tables import read_particle_tables
from simplerobust.formats.particles import SHIFTS, read_particles
from simplerobust.formats.simulated import write_simulation
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.jobs import InputError
from simplerobust.jobs.levels import level_images
from simplerobust.tests.helpers import PIXEL, correlation, run


@pytest.fixture(scope="module")
def clean(rigid, tmp_path_factory):
    output = tmp_path_factory.mktemp("clean")
    run("reconstruct", rigid.posed, output)
    return mrcfile.read(output / "half1.mrc")


def test_reconstruction_matches_the_truth(rigid, clean):
    assert shell_correlation(clean, rigid.states[0])[1:12].min() > 0.9


def relion_30(optics, table):
    microscope = optics[["rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast"]].iloc[0].to_dict()
    shifts = {f"rlnOrigin{axis}": table.pop(f"rlnOrigin{axis}Angst") / PIXEL for axis in "XY"}
    table = table.drop(columns="rlnOpticsGroup").assign(rlnDetectorPixelSize=PIXEL, rlnMagnification=10000.0)
    return {"": table.assign(**microscope, **shifts)}


def two_groups(optics, table):
    optics = pd.concat([optics.assign(rlnOpticsGroup=7), optics.assign(rlnOpticsGroupName="other")])
    return {"optics": optics, "particles": table.assign(rlnOpticsGroup=np.where(table.index < 500, 7, 1))}


@pytest.mark.parametrize(
    "edit",
    [
        relion_30,
        two_groups,
        lambda optics, table: {"particles": table.sample(frac=1, random_state=0), "optics": optics},
        lambda optics, table: {"optics": optics.assign(rlnBeamTiltX=0.0, rlnOddZernike="[0,0]"), "particles": table},
    ],
    ids=["relion_30", "two_groups", "shuffled_optics_last", "neutral_columns"],
)
def test_other_forms_of_star_file(edit, rigid, clean, tmp_path):
    star = rigid.edited(tmp_path / "edited.star", edit)
    star.write_bytes(star.read_bytes().replace(b"\n", b"\r\n"))
    run("reconstruct", star, tmp_path / "run")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), clean) > 0.999
    file = read_particles(star)
    file.write(tmp_path / "written.star")
    again = read_particles(tmp_path / "written.star")
    assert np.allclose(again.particles.ctf, file.particles.ctf) and np.allclose(again.poses.shifts, file.poses.shifts)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.float16),
        lambda x: -x,
        lambda x: x * np.float32(1e-6),
        lambda x: x * np.float32(1e15),
        lambda x: x + np.float32(100),
    ],
    ids=["float16", "inverted", "tiny", "huge", "offset"],
)
def test_other_forms_of_stack(change, rigid, clean, tmp_path):
    folder = tmp_path / "my data"
    folder.mkdir()
    mrcfile.write(folder / "posed.mrcs", change(rigid.simulation.images))
    (folder / "posed.star").write_bytes(rigid.posed.read_bytes())
    run("dominant", folder / "posed.star", tmp_path / "run")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), clean) > 0.999
    assert read_particles(tmp_path / "run/dominant_particles.star").stacks.files[0].path == folder / "posed.mrcs"


def setting(column, value, row=2):
    def edit(_, table):
        table[column] = table.get(column, pd.Series(0, table.index)).astype(object)
        table.loc[row, column] = value(table) if callable(value) else value

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda optics, table: {"optics": optics, "p": table.drop(columns="rlnDefocusU")},
            "lacks the column rlnDefocusU",
        ),
        (
            lambda optics, table: {"optics": optics, "p": table.drop(columns="rlnAnglePsi")},
            "lacks the column rlnAnglePsi",
        ),
        (lambda optics, table: {"optics": optics}, "no table has the column rlnImageName"),
        (lambda optics, table: {"optics": optics.assign(rlnImageSize=64), "p": table}, "rlnImageSize differs"),
        (lambda optics, table: {"optics": optics.assign(rlnMagMat00=0), "p": table}, "rlnMagMat00 must lie"),
        (setting("rlnDefocusV", "nan"), "particle 3: rlnDefocusV is not a number"),
        (setting("rlnOpticsGroup", 9), "particle 3: its rlnOpticsGroup"),
        (setting("rlnImageName", "1@absent.mrcs"), "absent.mrcs, which was not found"),
        (setting("rlnImageName", lambda t: "9" + t["rlnImageName"][2]), "is not in its stack of 1200"),
        (setting("rlnImageName", lambda t: t["rlnImageName"][2].split("@")[1]), "lacks its number in the stack"),
        (setting("rlnHelicalTubeID", 1), "uses rlnHelicalTubeID"),
        (setting("rlnTomoName", "TS_01"), "uses rlnTomoName"),
        (setting("rlnOriginZAngst", 3), "uses rlnOriginZAngst"),
        (setting("rlnDefocusU", -15000), "particle 3: rlnDefocusU must lie between"),
        (setting("rlnDefocusU", 1.5, slice(None)), "not µm"),
        (setting("rlnVoltage", 300000, slice(None)), "particle 1: rlnVoltage must lie between"),
        (setting("rlnAngleTilt", "inf"), "particle 3: rlnAngleTilt is not a number"),
        (setting("rlnOriginXAngst", 5000), "particle 3: its shift is larger than its box"),
        (lambda optics, table: {"optics": optics.assign(rlnAmplitudeContrast=10), "p": table}, "row 1 of the optics"),
        (lambda optics, table: {"optics": optics.assign(rlnOddZernike="[1,nan]"), "p": table}, "rlnOddZernike must"),
    ],
)
def test_bad_particle_files(edit, message, rigid, tmp_path):
    with pytest.raises(InputError, match=message):
        run("reconstruct", rigid.edited(tmp_path / "bad.star", edit), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_bad_stacks(rigid, tmp_path):
    (tmp_path / "posed.star").write_bytes(rigid.posed.read_bytes())
    whole = bytearray(rigid.posed.with_suffix(".mrcs").read_bytes())
    for content, message in (
        (whole[:-9], "posed.mrcs is shorter than its header says"),
        (whole[:-4] + np.float32("nan").tobytes(), "posed.mrcs, image 1200"),
        (whole[:12] + b"junk" + whole[16:], "posed.mrcs is not an MRC file"),
        (whole[:1024] + bytes(len(whole)), "blank"),
        (np.int32([8, 8]).tobytes() + whole[8:], "box of 8; it must be 16 to 1024"),
    ):
        (tmp_path / "posed.mrcs").write_bytes(content)
        with pytest.raises(InputError, match=message):
            run("reconstruct", tmp_path / "posed.star", tmp_path / "run")


def test_missing_half_sets_are_made_and_reported(rigid, tmp_path):
    file = read_particles(rigid.edited(tmp_path / "one.star", setting("rlnRandomSubset", 1, slice(None))))
    assert [len(half) for half in file.halves] == [600, 600] and "split at random" in file.notes[0]


def test_names_stay_relative_inside_a_project(rigid, monkeypatch):
    monkeypatch.chdir(rigid.folder)
    (rigid.folder / "job").mkdir()
    read_particles(rigid.posed).write(rigid.folder / "job/out.star")
    assert starfile.read("job/out.star")["particles"]["rlnImageName"][0] == "000001@posed.mrcs"


def split_project(rigid, root, prefix=""):
    """A project whose two stacks have one name in two folders, and its STAR file, deep in a job."""
    for index, half in enumerate(np.split(rigid.simulation.images, 2)):
        (root / f"Extract/day{index}").mkdir(parents=True)
        mrcfile.write(root / f"Extract/day{index}/stack.mrc", half.astype(["f4", "f2"][index]))
    (root / "Runs/job/extra").mkdir(parents=True)
    names = [f"{row % 600 + 1}@{prefix}Extract/day{row // 600}/stack.mrc" for row in range(1200)]
    return rigid.edited(root / "Runs/job/extra/in.star", setting("rlnImageName", names, slice(None)))


def has_images(file, rigid):
    rows = np.random.default_rng(0).integers(1200, size=50)
    return np.allclose(file.stacks.read(rows), rigid.simulation.images[rows], atol=0.01)


def test_stacks_are_found_from_the_projects_root(rigid, tmp_path, monkeypatch):
    star = split_project(rigid, tmp_path / "project")
    (tmp_path / "link.star").symlink_to(star)
    assert has_images(read_particles(star), rigid) and has_images(read_particles(tmp_path / "link.star"), rigid)
    away = tmp_path / "away.star"
    away.write_bytes(star.read_bytes())
    with pytest.raises(InputError, match=f"day0/stack.mrc, which was not found in {tmp_path}, .*--data-folder"):
        read_particles(away)
    assert has_images(read_particles(away, tmp_path / "project"), rigid)
    monkeypatch.chdir(tmp_path / "project")
    assert has_images(read_particles(away), rigid)


def test_a_moved_project_with_absolute_paths(rigid, tmp_path):
    star = split_project(rigid, tmp_path, "/old/disk/project/")
    read_particles(star, tmp_path).write(tmp_path / "out.star")
    assert has_images(read_particles(tmp_path / "out.star"), rigid)


def test_stacks_of_another_project_are_not_taken_for_its_own(rigid, tmp_path, monkeypatch):
    stars = [split_project(rigid, tmp_path / name) for name in ("a", "b", "a/nested")]
    monkeypatch.chdir(tmp_path / "a")
    assert read_particles(stars[1]).stacks.root == tmp_path / "b"
    with pytest.raises(InputError, match="choose by --data-folder"):
        read_particles(stars[2])


def test_images_far_into_a_large_stack(rigid, tmp_path):
    """The file is sparse, and takes no room."""
    count, size = 1_100_000, 4 * 32 * 32
    content = bytearray(rigid.posed.with_suffix(".mrcs").read_bytes())
    content[8:12] = np.int32(count).tobytes()
    with (tmp_path / "large.mrcs").open("wb") as file:
        file.write(content[:1024])
        file.seek(1024 + (count - 1200) * size)
        file.write(content[1024:])
    names = [f"{count - 1199 + row}@large.mrcs" for row in range(1200)]
    star = rigid.edited(tmp_path / "a.star", setting("rlnImageName", names, slice(None)))
    assert has_images(read_particles(star), rigid)


def test_threads_and_copies_read_the_same_images(rigid, tmp_path, monkeypatch, workers):
    monkeypatch.chdir(tmp_path)
    particles = read_particles(split_project(rigid, Path("project"))).particles
    batches, samples = np.random.default_rng(0).integers(1200, size=(40, 30)), particles.disc()
    expected = [particles.spectra(rows, samples) for rows in batches]
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(particles))
    assert np.array_equal(list(workers.each(lambda rows: copy.spectra(rows, samples), batches)), expected)


def test_the_pixel_size_is_the_particle_files(rigid, tmp_path):
    star = rigid.edited(tmp_path / "a.star", lambda o, t: {"optics": o.assign(rlnImagePixelSize=7.05), "particles": t})
    summary = run("reconstruct", star, tmp_path / "run")
    assert "pixels of 7 Å; the particle file's 7.05 Å is used" in summary["notes"][0]
    assert read_map(tmp_path / "run/half1.mrc")[1] == pytest.approx(7.05)


def test_the_sign_can_be_overruled(rigid, clean, tmp_path):
    run("reconstruct", rigid.posed, tmp_path / "run", protein="black")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), clean) < -0.999


def test_the_sign_of_real_particles(shared, workers):
    file, notes = read_particles(shared / "data/particles/betagal/particles_all.star"), []
    level_images(file, "auto", workers, notes.append)
    assert not notes
    file.particles = replace(file.particles, read=lambda rows: -file.stacks.read(rows))
    level_images(file, "auto", workers, notes.append)
    assert notes == ["Protein is black in these images, so their contrast was inverted."]


def test_limits(rigid, tmp_path, monkeypatch):
    with (tmp_path / "huge.star").open("wb") as file:
        file.write(rigid.posed.read_bytes())
        file.truncate(17 * 2**30)
    with pytest.raises(InputError, match="limit of 16 GiB"):
        read_particles(tmp_path / "huge.star")
    monkeypatch.setattr("simplerobust.formats.optics_groups.MOST_GROUPS", 1000)
    with pytest.raises(InputError, match="1,200 sets of optics values"):
        read_particles(rigid.edited(tmp_path / "a.star", setting("rlnBeamTiltX", np.arange(1200) / 1e3, slice(None))))
    monkeypatch.setattr("simplerobust.formats.particle_tables.MOST_PARTICLES", 1000)
    with pytest.raises(InputError, match="1,200 particles, past the limit"):
        read_particles(rigid.posed)


def test_unknown_columns_pass_through(rigid, tmp_path):
    extra = {"myNote": "two words", "rlnGroupName": "007", "myId": 2**64 - 1, "rlnCtfImage": "spectrum.mrc"}
    write_tables(tmp_path / "a.star", {name: table.assign(**extra) for name, table in read_tables(rigid.posed).items()})
    read_particles(tmp_path / "a.star", rigid.folder).write(tmp_path / "b.star")
    for table in read_tables(tmp_path / "b.star").values():
        assert table[list(extra)].iloc[-1].to_dict() == extra


@pytest.mark.parametrize("degrees", [0, 90], ids=["relion", "cryosparc"])
def test_dihedral_axes_are_taken_from_the_poses(degrees, tmp_path):
    rng, turn = np.random.default_rng(0), from_euler(np.array([[degrees, 0, 0]]))
    atoms = (rng.normal([5, 2, 3], 2, (20, 3)) @ point_group("D3").operators @ turn).reshape(-1, 3)
    x, y, z = np.exp(-0.5 * (np.arange(32) - 16 - atoms.T[..., None]) ** 2)
    volume = np.einsum("az,ay,ax->zyx", z, y, x).astype(np.float32)
    simulation = simulate_particles(rng, [volume], [1], 600, PIXEL, 0.2)
    write_simulation(tmp_path / "a.star", simulation, simulation.poses)
    summary = run("reconstruct", tmp_path / "a.star", tmp_path / "run", symmetry="D3")
    assert shell_correlation(mrcfile.read(tmp_path / "run/half1.mrc"), volume)[1:10].min() > 0.95
    assert any("quarter turn" in note for note in summary["notes"]) == bool(degrees)


# Particles, box and pixel size of the files that come with their images.
READ = {
    "particles.star": (2374, 64, 3.54),
    "particles_all.star": (2374, 64, 3.54),
    "particles_posed.star": (1121, 64, 3.54),
    "relion31.star": (5, 256, 2.806),
    "relion31.v2.star": (5, 256, 2.806),
    "empiar_10076_7.star": (7, 320, 1.31),
    "empiar_10076_7.cs": (7, 320, 1.31),
}
# The same of files whose images are missing, and of their groups. They are read over empty stacks.
WITHOUT_IMAGES = {
    "cryosparc_exported_2d_particles.cs": (22, 300, 1.345, 1),
    "cryosparc_refine_particles.cs": (200, 180, 2.95, 1),
    "relion31_six_optics_groups.star": (139, 196, 1.25, 6),
    "relion5_particles.star": (17, 448, 0.89, 1),
    "relion_refine3d_data.star": (200, 256, 1.2448, 1),
    "scipion_written_particles.star": (200, 86, 3.0, 1),
    "run_it025_data.star": (2374, 64, 3.54, 1),
}
CAUSES = {
    r"relion30_from_cryosparc.star": "lacks the column rlnAmplitudeContrast",
    r".*optimiser.star": "an optimiser file",
    r".*postprocess.star": "a post-processing file",
    r".*(model|class_averages).star": "a list of classes",
    r".*\.(mrcs?|map|gz|csv|md)": "is not a STAR file",
}


def test_every_shared_file_is_read_as_particles_or_refused_with_its_cause(shared, tmp_path):
    paths = [path for path in (shared / "data").rglob("*") if path.is_file()]
    assert {path.name for path in paths} >= {*READ, *WITHOUT_IMAGES}
    for path in paths:
        if path.name in READ:
            particles = read_particles(path).particles
            assert (len(particles), particles.box, particles.pixel_size) == pytest.approx(READ[path.name], rel=1e-4)
            continue
        if re.fullmatch(r"rln_proj_.*star", path.name):
            assert not read_particles(path).has_ctf
            continue
        causes = [cause for name, cause in CAUSES.items() if re.fullmatch(name, path.name)]
        with pytest.raises(InputError, match="which was not found" if path.name in WITHOUT_IMAGES else causes[0]):
            read_particles(path)


@pytest.mark.parametrize("name", WITHOUT_IMAGES)
def test_real_particle_files_over_empty_stacks(name, shared, tmp_path):
    path, box = next((shared / "data").rglob(name)), WITHOUT_IMAGES[name][1]
    given = read_particle_tables(path)["particles"]
    for stack in {name.split("@")[1] for name in given["rlnImageName"]}:
        (tmp_path / stack).parent.mkdir(parents=True, exist_ok=True)
        mrcfile.new_mmap(tmp_path / stack, (1000, box, box), mrc_mode=0).close()
    file = read_particles(path, tmp_path)
    particles = file.particles
    assert (len(particles), box, particles.pixel_size, len(file.optics)) == pytest.approx(WITHOUT_IMAGES[name], 1e-4)
    assert (particles.optics.stretch is not None) == (particles.optics.odd is not None) == name.startswith("relion")
    file.write(tmp_path / "out.star", file.poses)
    again = read_particles(tmp_path / "out.star")
    outdated = given.filter(regex="MaxValueProb|LogLikeli|NormCorrection|SignificantSamples")
    assert set(again.table) >= set(given) - set(outdated) and np.array_equal(again.particles.ctf, particles.ctf)
    if file.poses:
        assert np.allclose(again.table[SHIFTS], given[SHIFTS], atol=1e-4)
        assert np.allclose(again.poses.rotations, file.poses.rotations, atol=1e-5)


def test_every_shared_mrc_file_reads_as_mrcfile_reads_it(shared):
    for path in (path for path in (shared / "data").rglob("*") if path.suffix in (".mrc", ".mrcs", ".map")):
        with warnings.catch_warnings(action="ignore"), mrcfile.open(path, permissive=True) as theirs:
            file = MrcFile.open(path)
            assert np.array_equal(file.read(np.arange(file.shape[0])), theirs.data)
            assert file.voxel_size == pytest.approx(np.nan_to_num(theirs.voxel_size.tolist()))
    assert read_map(shared / "data/metadata/EMD-3197.map")[1] == pytest.approx(11.4)
    with pytest.raises(InputError, match="not a cubic map"):
        read_map(shared / "data/metadata/EMD-3001.map")
