"""Whether a 3D job's results can be written, asked before the long work."""

from simplerobust.formats.particles import ParticleFile
from simplerobust.jobs.output import UNFINISHED, refuse_inputs_in, require_disk
from simplerobust.jobs.run import Run
from simplerobust.jobs.settings import FlexSettings, ReconstructSettings, RefineSettings

_ASSEMBLY_VOLUMES = 7
_USUAL_SEARCHES, _USUAL_STATES = 3, 2
# Bytes of a STAR file's value, and for each particle in a search's table and in a checkpoint.
_VALUE_BYTES, _SEARCH_BYTES, _CHECKPOINT_BYTES = 14, 150, 700
_REPORT_BYTES = 2e6


def _expected_bytes(settings: ReconstructSettings, file: ParticleFile) -> float:
    """How much the job writes at its peak. The numbers of searches and states are guesses."""
    count, volume = len(file.table), 4 * file.particles.box**3
    size = _REPORT_BYTES + _ASSEMBLY_VOLUMES * volume
    if not isinstance(settings, FlexSettings):
        return size
    star, searches = _VALUE_BYTES * file.table.size, 1
    if isinstance(settings, RefineSettings):
        size += 2 * (_CHECKPOINT_BYTES * count + 2 * volume)  # a new checkpoint lies beside the last for a moment
        searches = _USUAL_SEARCHES * (settings.robust_rec != "none")
    states = bool(searches) + _USUAL_STATES * settings.all_basins
    size += star + states * (_ASSEMBLY_VOLUMES * volume + star) + searches * (2 * volume + _SEARCH_BYTES * count)
    return size + settings.mode_series * min(volume, 4 * 96**3)


def check_room(run: Run, settings: ReconstructSettings, file: ParticleFile) -> float:
    """Returns the bytes that the job has yet to write."""
    if any(run.output.glob("*")):
        refuse_inputs_in(run.output, (stack.path for stack in file.stacks.files))
    written = sum(path.stat().st_size for path in (run.output / UNFINISHED).glob("*"))
    size = _expected_bytes(settings, file) - written
    require_disk(run.output, size)
    return size
