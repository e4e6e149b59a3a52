"""Images as packed Fourier samples, and their shifts."""

from dataclasses import dataclass
from functools import cache

import ducc0
import numpy as np

from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import FFT_IMAGES, Array

_F = np.float32


@dataclass(frozen=True, eq=False)
class Disc:
    """The Fourier samples of an image up to a shell, one of each Friedel pair, ring by ring."""

    box: int
    radius: int
    k: Array  # (2, samples) float32: kx and ky
    shell: Array  # (samples,)

    def __reduce__(self) -> tuple[object, tuple[int, int]]:
        return disc, (self.box, self.radius)

    @property
    def size(self) -> int:
        return len(self.shell)

    @property
    def reach(self) -> float:
        """No sample lies this far from the origin."""
        return min(self.radius + 0.5, self.box // 2)

    def shell_means(self, values: Array) -> Array:
        """Average the last axis, of samples, into shells."""
        starts = np.searchsorted(self.shell, np.arange(self.radius + 1))
        return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=self.size).astype(_F)

    def from_shells(self, values: Array) -> Array:
        """Each sample's value `(n, samples)`, from those of the shells."""
        out = np.empty((len(values), self.size), _F)
        _from_shells(np.ascontiguousarray(values, _F), self.shell, out)
        return out


@kernel
def _from_shells(values: Array, shell: Array, out: Array) -> None:
    for i in range(len(out)):
        for s in range(len(shell)):
            out[i, s] = values[i, np.uint64(shell[s])]


@cache
def disc(box: int, radius: int) -> Disc:
    """The disc up to shell `radius`, or up to Nyquist if that comes first."""
    radius = min(radius, box // 2)
    ky, kx = np.mgrid[-radius : radius + 1, : radius + 1].reshape(2, -1)
    distance = np.hypot(kx, ky)
    keep = (distance < min(radius + 0.5, box // 2)) & ((kx > 0) | (ky >= 0))
    kx, ky, shell = kx[keep], ky[keep], np.rint(distance[keep]).astype(np.int64)
    order = np.lexsort((np.arctan2(ky, kx), shell))
    return Disc(box, int(shell.max()), np.array([kx[order], ky[order]], _F), shell[order])


@cache
def _layout(samples: Disc) -> tuple[Array, Array]:
    """Where each sample lies in a flattened real FFT, and the phase that centres the origin."""
    kx, ky = samples.k.astype(np.int64)
    box = samples.box
    index = (ky % box) * (box // 2 + 1) + kx
    return index.astype(np.uint32), np.exp(2j * np.pi * (kx + ky) * (box // 2) / box).astype(np.complex64)


@kernel
def _pack(transforms: Array, index: Array, phase: Array, out: Array) -> None:
    for i in range(len(transforms)):
        for s in range(len(index)):
            value = transforms[i, index[s]] * phase[s]
            out[i, 0, s] = value.real
            out[i, 1, s] = value.imag


def to_spectra(images: Array, samples: Disc) -> Array:
    """Spectra `(n, 2, samples)` of float32 images `(n, box, box)`."""
    out = np.empty((len(images), 2, samples.size), _F)
    # Always the same number at once, and whole vectors of them, or an image's last bits would depend on its batch.
    step = FFT_IMAGES if samples.box < 200 else 1
    transforms = np.empty((step, samples.box, samples.box // 2 + 1), np.complex64)
    for start in range(0, len(images), step):
        some = images[start : start + step]
        whole = some if len(some) == step else np.resize(some, (step, *some.shape[1:]))
        ducc0.fft.r2c(whole, axes=(1, 2), out=transforms)
        _pack(transforms.reshape(step, -1)[: len(some)], *_layout(samples), out[start : start + step])
    return out


def resampled_spectra(images: Array, stretch: Array, samples: Disc) -> Array:
    """Spectra of images of any box, whose pixel at `x` from the origin lies at `stretch @ x` in the samples' box."""
    size = images.shape[1]
    x, y = np.outer(stretch.diagonal(), np.arange(size) - size // 2) + samples.box // 2
    # What lies outside the samples' box would wrap into it.
    inside = np.outer(*(np.abs(position - (samples.box - 1) / 2) < samples.box / 2 for position in (y, x)))
    weights = (inside * np.linalg.det(stretch)).astype(np.complex64)
    cycles = np.ascontiguousarray((samples.k.T @ stretch)[:, ::-1] / samples.box)
    values = ducc0.nufft.u2nu(grid=images * weights, coord=cycles, forward=True, epsilon=1e-4, periodicity=1.0)
    return np.stack([values.real, values.imag], axis=1)


def to_images(spectra: Array, samples: Disc) -> Array:
    """The inverse of `to_spectra`; frequencies outside the disc are zero."""
    box = samples.box
    index, phase = _layout(samples)
    transforms = np.zeros((len(spectra), box, box // 2 + 1), np.complex64)
    transforms.reshape(len(spectra), -1)[:, index] = (spectra[:, 0] + 1j * spectra[:, 1]) * phase.conj()
    mates = np.arange(1, (box + 1) // 2)
    transforms[:, -mates, 0] = transforms[:, mates, 0].conj()
    return ducc0.fft.c2r(transforms, axes=(1, 2), lastsize=box, forward=False, inorm=2)


@kernel
def sin_turns(turns: np.float32) -> np.float32:
    """sin(2 pi turns) to 1e-6. Unlike the library's sine, it vectorises."""
    x = turns - np.rint(turns)
    x = np.copysign(_F(0.25) - abs(abs(x) - _F(0.25)), x) * _F(2 * np.pi)
    q = x * x
    series = _F(1 / 120) + q * (_F(-1 / 5040) + q * (_F(1 / 362880) - q * _F(1 / 39916800)))
    return x * (_F(1) + q * (_F(-1 / 6) + q * series))


@kernel
def shift_phases(spectra: Array, turns: Array) -> None:
    """Multiply spectra, in place, by exp(2 pi i turns)."""
    for i in range(len(spectra)):
        for s in range(spectra.shape[2]):
            sine, cosine = sin_turns(turns[i, s]), sin_turns(turns[i, s] + _F(0.25))
            real, imag = spectra[i, 0, s], spectra[i, 1, s]
            spectra[i, 0, s] = real * cosine - imag * sine
            spectra[i, 1, s] = imag * cosine + real * sine


@kernel
def translate(spectrum: Array, k: Array, x_boxes: float, y_boxes: float, gain: Array, out: Array) -> None:
    """Move one image by a fraction of the box, and scale each sample. Moving it by its shift centres it."""
    x, y = _F(x_boxes), _F(y_boxes)
    for s in range(out.shape[1]):
        turns = k[0, s] * x + k[1, s] * y
        sine, cosine = gain[s] * sin_turns(turns), gain[s] * sin_turns(turns + _F(0.25))
        real, imag = spectrum[0, s], spectrum[1, s]
        out[0, s] = real * cosine + imag * sine
        out[1, s] = imag * cosine - real * sine


@kernel
def _translate_all(spectra: Array, k: Array, boxes: Array, gains: Array, out: Array) -> None:
    for i in range(len(spectra)):
        translate(spectra[i], k, boxes[i, 0], boxes[i, 1], gains[i], out[i])


def translated(spectra: Array, samples: Disc, pixels: Array, gains: Array) -> Array:
    """Spectra moved by `(n, 2)` pixels and scaled by `(n, samples)` gains."""
    out = np.empty((len(spectra), 2, samples.size), _F)
    boxes = np.ascontiguousarray(pixels / samples.box, float)
    _translate_all(np.ascontiguousarray(spectra), samples.k, boxes, np.ascontiguousarray(gains, _F), out)
    return out
