"""The contrast transfer function."""

import numpy as np

from simplerobust.core.imaging.spectra import Disc, sin_turns
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import Array

_F = np.float32


def electron_wavelength(kilovolts: Array | float) -> Array:
    """In Å."""
    volts = 1e3 * np.asarray(kilovolts)
    return 12.2643247 / np.sqrt(volts * (1 + 0.978466e-6 * volts))


def ctf_coefficients(
    field_angstrom: float,
    defocus_u: Array,
    defocus_v: Array,
    defocus_angle: Array | float = 0.0,
    voltage: Array | float = 300.0,
    spherical_aberration: Array | float = 2.7,
    amplitude_contrast: Array | float = 0.1,
    phase_shift: Array | float = 0.0,
    b_factor: Array | float = 0.0,
    scale: Array | float = 1.0,
) -> Array:
    """One row of numbers per particle for `evaluate_ctf`, from values in a STAR file's units.

    Those are Å for defocus and the box's width, degrees, kV, mm for Cs and Å² for the B-factor.
    A row holds the phase in turns as a polynomial in kx², kx ky, ky², k⁴ and 1, then the envelope.
    """
    wavelength = electron_wavelength(voltage)
    per_defocus = wavelength / (2 * field_angstrom**2)
    mean, half_difference = (defocus_u + defocus_v) / 2, (defocus_u - defocus_v) / 2
    twice_angle = 2 * np.deg2rad(defocus_angle)
    columns = np.broadcast_arrays(
        per_defocus * (mean + half_difference * np.cos(twice_angle)),
        per_defocus * 2 * half_difference * np.sin(twice_angle),
        per_defocus * (mean - half_difference * np.cos(twice_angle)),
        -1e7 * spherical_aberration * wavelength**3 / (4 * field_angstrom**4),
        phase_shift / 360 + np.arcsin(amplitude_contrast) / (2 * np.pi),
        -b_factor / (4 * field_angstrom**2),
        scale,
    )
    return np.stack(columns, axis=1).astype(_F)


@kernel
def _evaluate(coefficients: Array, k: Array, extra_turns: Array | None, out: Array) -> None:
    for i in range(len(coefficients)):
        xx, xy, yy, quartic, constant, decay, scale = coefficients[i]
        for s in range(k.shape[1]):
            x, y = k[0, s], k[1, s]
            square = x * x + y * y
            turns = xx * x * x + xy * x * y + yy * y * y + quartic * square * square + constant
            if extra_turns is not None:
                turns += extra_turns[i, s]
            out[i, s] = scale * sin_turns(turns)
        if decay != 0:
            for s in range(k.shape[1]):
                out[i, s] *= np.exp(decay * (k[0, s] * k[0, s] + k[1, s] * k[1, s]))


def evaluate_ctf(coefficients: Array, samples: Disc, extra_turns: Array | None = None) -> Array:
    """The CTF `(n, samples)` of each row of `ctf_coefficients`, with `(n, samples)` turns added to its phase."""
    out = np.empty((len(coefficients), samples.size), _F)
    _evaluate(coefficients, samples.k, extra_turns, out)
    return out
