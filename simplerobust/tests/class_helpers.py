"""Class-average inputs as other programs write them, and SIMPLE's tables read without the package's own reader."""

import re

import mrcfile
import numpy as np
import pandas as pd

from simplerobust import jobs

CHUNK, POOL = "chunk_default_v2", "pool_default_v2"


def cavg(job, source, output, **settings):
    declared = jobs.ALL_JOBS[f"cavg_{job}"]
    return getattr(jobs, f"cavg_{job}")(
        declared(**{declared.declarations()[0].name: source}, output=output, threads=1, **settings)
    )


def read_table(path):
    return pd.read_csv(path, comment="#", skipinitialspace=True)


def assert_same_text(ours, theirs, tolerance):
    """The same words in the same places, and numbers within `tolerance`, absolute or relative."""
    assert len(ours) == len(theirs)
    for line, expected in zip(ours, theirs, strict=True):
        words, wanted = (re.split(r"\s*[,;=]\s*", text) for text in (line, expected))
        assert len(words) == len(wanted), line
        for word, other in zip(words, wanted, strict=True):
            assert word == other or ("." in word and np.isclose(float(word), float(other), tolerance, tolerance)), line


def write_stack(path, images, pixel_size=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with mrcfile.new_mmap(path, images.shape, mrc_mode=2, overwrite=True) as file:
        file.data[:] = images
        file.voxel_size = pixel_size
    return path


def star_loop(name, **columns):
    rows = (" ".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([f"data_{name}", "loop_", *(f"_{column}" for column in columns), *rows, "", ""])


def write_relion_job(project, classes, job="Class2D/job006"):
    """A 2D job whose listed shares, as after VDAM, are not those of the particles assigned. Returns the counts."""
    count, prefix = len(classes.images), f"{job}/run_it025"
    counts = np.ceil(classes.population * 12 / classes.population.max()).astype(int) + 2
    members = np.random.default_rng(0).permutation(np.repeat(np.arange(1, count + 1), counts))
    write_stack(project / f"{prefix}_classes.mrcs", classes.images)
    write_stack(project / "Extract/particles.mrcs", np.zeros((len(members), 16, 16)))
    general = f"data_model_general\n_rlnReferenceDimensionality 2\n_rlnPixelSize {classes.pixel_size}\n\n"
    listed = star_loop(
        "model_classes",
        rlnReferenceImage=[f"{number:06d}@{prefix}_classes.mrcs" for number in range(1, count + 1)],
        rlnClassDistribution=[1 / count] * count,
        rlnEstimatedResolution=classes.resolution,
    )
    particles = star_loop(
        "particles",
        rlnImageName=[f"{number:06d}@Extract/particles.mrcs" for number in range(1, len(members) + 1)],
        rlnClassNumber=members,
        rlnOpticsGroup=[1] * len(members),
        myOwnColumn=range(len(members)),
    )
    optics = star_loop("optics", rlnOpticsGroup=[1], rlnImagePixelSize=[classes.pixel_size])
    (project / f"{prefix}_model.star").write_text(general + listed)
    (project / f"{prefix}_data.star").write_text(optics + particles)
    (project / f"{prefix}_optimiser.star").write_text(
        f"data_optimiser_general\n_rlnModelStarFile {prefix}_model.star\n"
        f"_rlnExperimentalDataStarFile {prefix}_data.star\n_rlnParticleDiameter {classes.mask_diameter}\n"
    )
    return counts


def write_cs(path, **fields):
    """Field names have ``__`` for cryoSPARC's slash."""
    arrays = {name.replace("__", "/"): np.asarray(values) for name, values in fields.items()}
    rows = np.zeros(len(arrays["uid"]), [(name, values.dtype, values.shape[1:]) for name, values in arrays.items()])
    for name, values in arrays.items():
        rows[name] = values
    with path.open("wb") as file:
        np.save(file, rows)
    return path


def write_cryosparc_job(project, classes, **passed_through):
    """Three particles in each class, with their CTF in a passthrough file of another order."""
    count, job = len(classes.images), project / "J5"
    write_stack(job / "J5_020_class_averages.mrc", classes.images)
    write_stack(project / "J4/extract/particles.mrc", np.zeros((3 * count, 16, 16)))
    uid, ones = np.arange(3 * count, dtype="u8"), np.ones(3 * count, "f4")
    write_cs(
        job / "J5_020_particles.cs",
        uid=uid,
        blob__path=[b"J4/extract/particles.mrc"] * len(uid),
        blob__idx=uid.astype("u4"),
        blob__psize_A=ones,
        alignments2D__class=(uid % count).astype("u4"),
    )
    write_cs(job / "J5_passthrough_particles.cs", uid=uid[::-1], ctf__df1_A=1e4 * ones + uid[::-1], **passed_through)
    return write_cs(
        job / "J5_020_class_averages.cs",
        uid=uid[:count],
        blob__path=[b"J5/J5_020_class_averages.mrc"] * count,
        blob__idx=np.arange(count, dtype="u4"),
        blob__psize_A=np.full(count, classes.pixel_size, "f4"),
        blob__res_A=classes.resolution.astype("f4"),
    )
