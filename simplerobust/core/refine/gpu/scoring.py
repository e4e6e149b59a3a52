"""The coarse search and the continuous steps, on the GPU."""

import math
from typing import Any

import numpy as np

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import POSE_TERMS
from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.coarse import PEAKS, CoarseSearch, likelihood
from simplerobust.core.refine.gpu.runtime import (
    THREADS,
    blocks_for,
    cuda,
    device_function,
    download,
    empty,
    gpu_kernel,
    resident,
    upload,
)
from simplerobust.core.refine.gpu.slices import cell, interpolate, moved
from simplerobust.core.refine.polish import (
    CONTRAST,
    MISFIT,
    SCORE,
    TRIAL,
    WALK_SHAPE,
    Batch,
    Priors,
    begin,
    judge,
    propose,
)
from simplerobust.core.types import Array

_F = np.float32
_IMAGES = POSE_TERMS + 1
_PAIRS = _IMAGES * (_IMAGES + 1) // 2
_PADDED = THREADS + 1  # so that threads which read rows side by side use different banks
_HARMONIC_VALUES = 256  # the real and imaginary parts that one thread can hold


@device_function
def _add_products(sums: Any, rotation: Any, kx: _F, ky: _F, slice_: tuple, by_shift: _F, particle: _F) -> None:
    """Add one part of one sample to the inner products of the images of `project.linearise`, and the particle."""
    value, x, y, z = slice_
    along_x = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z
    along_y = rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z
    normal = rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z
    images = value, -ky * normal, kx * normal, ky * along_x - kx * along_y, kx * by_shift, ky * by_shift, particle
    for p in range(_IMAGES):
        for q in range(_IMAGES):
            if q <= p:
                sums[p * (p + 1) // 2 + q] += images[p] * images[q]


@device_function
def _scaled(slice_: tuple, value: _F, slope: _F) -> tuple:
    return slice_[0] * value, slice_[1] * slope, slice_[2] * slope, slice_[3] * slope


@gpu_kernel
def _polish(
    grid: Any, oversampling: _F, k: Any, box: int, spectra: Any, whitening: Any, amplitude: Any, precisions: Any,
    steps: int, owners: Any, rotations: Any, shifts: Any, figures: Any, covariance: Any,
) -> None:  # fmt: skip
    """A block for each candidate. All threads measure, and the first one steps."""
    c, thread, size = cuda.blockIdx.x, cuda.threadIdx.x, k.shape[1]
    i = owners[c]
    walk = cuda.shared.array(WALK_SHAPE, np.float64)
    products = cuda.shared.array((_IMAGES, _IMAGES), np.float64)
    trial = cuda.shared.array((3, 3), _F)
    partial = cuda.shared.array((_PAIRS, _PADDED), _F)
    sums = cuda.local.array(_PAIRS, _F)
    if thread == 0:
        begin(walk, shifts[c])
        propose(walk, rotations[c], trial)
    cuda.syncthreads()
    for step in range(steps):
        for pair in range(_PAIRS):
            sums[pair] = 0
        shift_x, shift_y = _F(walk[TRIAL, 3] / box), _F(walk[TRIAL, 4] / box)
        for s in range(thread, size, THREADS):
            kx, ky, gain = k[0, s], k[1, s], amplitude[i, s]
            corner, place, sign = cell(trial, kx, ky, oversampling, grid.shape[2] - 1)
            real = _scaled(interpolate(grid, corner, place, 0), gain, gain * sign * oversampling)
            imag = _scaled(interpolate(grid, corner, place, 1), gain * sign, gain * oversampling)
            particle = moved(spectra[i, 0, s], spectra[i, 1, s], kx * shift_x + ky * shift_y, whitening[i, s])
            _add_products(sums, trial, kx, ky, real, _F(-2 * math.pi) * imag[0], particle[0])
            _add_products(sums, trial, kx, ky, imag, _F(2 * math.pi) * real[0], particle[1])
        for pair in range(_PAIRS):
            partial[pair, thread] = sums[pair]
        cuda.syncthreads()
        p, q = divmod(thread, _IMAGES)
        if p < _IMAGES and q <= p:
            total = 0.0
            for other in range(THREADS):
                total += partial[p * (p + 1) // 2 + q, other]
            products[p, q] = products[q, p] = total
        cuda.syncthreads()
        done = False
        if thread == 0:
            final = step == steps - 1
            done = judge(walk, products, size, box, precisions, final, trial, rotations[c], shifts[c], covariance[c])
            propose(walk, rotations[c], trial)
        if cuda.syncthreads_or(np.int32(done)):
            break
    if thread == 0:
        figures[0, c], figures[1, c], figures[2, c] = walk[SCORE], walk[CONTRAST], walk[MISFIT]


def polish(
    candidates: Candidates, batch: Batch, lattice: Lattice, grid: Array, samples: Disc, priors: Priors, steps: int
) -> Candidates:
    live, result = np.nonzero(candidates.score > -np.inf), candidates.copy()
    count = len(live[0])
    rotations, shifts = upload(candidates.rotations[live]), upload(candidates.shifts[live])
    figures, covariance = empty((3, count)), empty((count, 5, 5))
    _polish(
        count, resident(grid), _F(lattice.oversampling), resident(samples.k), samples.box, resident(batch.spectra),
        resident(batch.whitening), resident(batch.amplitude), upload(priors.precisions), steps, upload(live[0]),
        rotations, shifts, figures, covariance,
    )  # fmt: skip
    score, contrast, misfit = download(figures)
    result[live] = Candidates(download(rotations), download(shifts), score, contrast, misfit, download(covariance))
    return result


@gpu_kernel
def _expand(spectra: Any, rows: Any, gains: Any, k: Any, boxes: Any, even: Any, odd: Any, out: Any) -> None:
    """Each shifted image's complex coefficients. A block takes one image at one shift, some samples at a time."""
    i, shift = divmod(cuda.blockIdx.x, len(boxes))
    thread, evens, size = cuda.threadIdx.x, even.shape[1], k.shape[1]
    parts = cuda.shared.array((2, THREADS), _F)
    for first in range(0, size, THREADS):
        s = first + thread
        if s < size:
            turns = k[0, s] * boxes[shift, 0] + k[1, s] * boxes[shift, 1]
            parts[0, thread], parts[1, thread] = moved(
                spectra[rows[i], 0, s], spectra[rows[i], 1, s], turns, gains[i, s]
            )
        cuda.syncthreads()
        for column in range(thread, out.shape[2], THREADS):
            total = out[i, shift, column] if first else _F(0)
            for s in range(min(THREADS, size - first)):
                if column < evens:
                    total += parts[0, s] * even[first + s, column]
                else:
                    total += parts[1, s] * odd[first + s, column - evens]
            out[i, shift, column] = total
        cuda.syncthreads()


@gpu_kernel
def _match(coefficients: Any, templates: Any, even: Any, odd: Any, penalty: Any, best: Any, chosen: Any) -> None:
    """The best shift at each in-plane angle. A thread takes one view of one image."""
    count, terms, views = len(templates), templates.shape[1] // 2, templates.shape[2]
    i, view = divmod(cuda.grid(1), views)
    if i >= len(coefficients):
        return
    harmonics = cuda.local.array(_HARMONIC_VALUES, _F)
    for shift in range(len(penalty)):
        for m in range(count):
            real = imag = _F(0)
            for term in range(terms):
                at = 2 * (m * terms + term)
                a, b = coefficients[i, shift, at], coefficients[i, shift, at + 1]
                c, d = templates[m, term, view], templates[m, terms + term, view]
                real += a * c - b * d
                imag += b * c + a * d
            harmonics[2 * m], harmonics[2 * m + 1] = real, imag
        for psi in range(len(even)):
            same, opposite = -penalty[shift], _F(0)  # what half a turn keeps, and what it negates
            for m in range(even.shape[1]):
                same += even[psi, m] * harmonics[m]
            for m in range(odd.shape[1]):
                opposite += odd[psi, m] * harmonics[even.shape[1] + m]
            for turn in range(2):
                at, value = (psi + turn * len(even)) * views + view, same - opposite if turn else same + opposite
                if shift == 0 or value > best[i, at]:
                    best[i, at], chosen[i, at] = value, shift


@device_function
def _highest(values: Any, first: int) -> tuple[_F, int]:
    most, where = _F(-math.inf), 0
    for at in range(first, len(values), THREADS):
        if values[at] > most:
            most, where = values[at], at
    return most, where


@gpu_kernel
def _select(best: Any, chosen: Any, power: Any, prior: _F, peak: Any, score: Any) -> None:
    """A block for each image. Each thread offers the best of its share, and the one that wins looks again."""
    i, thread, views = cuda.blockIdx.x, cuda.threadIdx.x, power.shape[1]
    offers = cuda.shared.array(THREADS, _F)
    for at in range(thread, best.shape[1], THREADS):
        best[i, at] = likelihood(max(best[i, at], -prior), power[i, at % views], prior)
    offers[thread], where = _highest(best[i], thread)
    for rank in range(score.shape[1]):
        cuda.syncthreads()
        winner = 0
        for other in range(1, THREADS):
            winner = other if offers[other] > offers[winner] else winner
        cuda.syncthreads()
        if thread == winner:
            score[i, rank], best[i, where] = offers[thread], -math.inf
            peak[i, rank, 0], peak[i, rank, 1], peak[i, rank, 2] = where // views, chosen[i, where], where % views
            offers[thread], where = _highest(best[i], thread)


def peaks(search: CoarseSearch, batch: Batch, rows: Array) -> tuple[Array, Array]:
    count, width, views = search.templates.shape
    assert 2 * count <= _HARMONIC_VALUES
    (gains, power), shifts, orientations = search.weighted(batch, rows), len(search.shifts), len(search.psi) * views
    coefficients = empty((len(rows), shifts, count * width))
    _expand(
        len(rows) * shifts, resident(batch.spectra), upload(rows), upload(gains), resident(search.samples.k),
        upload(search.shifts / search.samples.box, _F), *map(resident, search.basis), coefficients,
    )  # fmt: skip
    best, chosen = empty((len(rows), orientations)), empty((len(rows), orientations), np.uint8)
    shared = map(resident, (search.templates, *search.turns, search.penalty))
    _match(blocks_for(len(rows) * views), coefficients, *shared, best, chosen)
    peak, score = empty((len(rows), PEAKS, 3), np.int32), empty((len(rows), PEAKS))
    _select(len(rows), best, chosen, upload(power), _F(search.priors.contrast**-2), peak, score)
    return download(peak), download(score)
