"""The cryoSPARC project of docs/inputs.rst."""

import starfile

from simplerobust.tests.test_cryosparc import as_cs, save


def prepare(folder, request):
    job, rows = folder / "CS-project/J9", as_cs(starfile.read(folder / "run_data.star"))
    job.mkdir(parents=True)
    save(job / "J9_005_particles.cs", rows, "alignments3D", "ctf")
    save(job / "J9_passthrough_particles.cs", rows, "blob", "location")
