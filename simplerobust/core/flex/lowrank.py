"""Fitting the modes of one half set, testing them, and placing each particle along them."""

from functools import partial

import numpy as np

from simplerobust.core.flex.denoise import Denoiser, fit_denoiser
from simplerobust.core.flex.gradient import Fitter, Gradient, Sums, weigh
from simplerobust.core.flex.nuisance import Separation, stretch_terms, weigh_nuisances
from simplerobust.core.flex.residuals import Evidence, Model, mode_lattice, nuisance_variances
from simplerobust.core.flex.views import view_bins
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import grid_bytes
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import POSE_TERMS
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.imaging.volumes import filtered, forward, low_pass_gains, resampled, shell_products, shells
from simplerobust.core.manifest import Origin, checksum
from simplerobust.core.particles import Particles, Poses, spread_rows
from simplerobust.core.passes import Summation, Workers, partition
from simplerobust.core.refine.noise import residual_noise
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array

_F = np.float32
# EM weighs the M step by E[z z']. Counting only this share of the posterior covariance in it
# leaves the fixed point alone, and makes weak modes grow up to four times as fast.
_DAMPING = 0.25
_WEAKEST = 0.15  # the squared signal-to-noise ratio per image at which a fading mode is kept alive
_FOLDS = 8
_BATCH_SAMPLES = 2**18
_POOLED_WEIGHT = 20  # a bin of views leans on the overall mean as on this many particles


def largest_sums(particles: Particles, modes: int, radius: int) -> int:
    """The most bytes in the statistics of one partition, at shells up to `radius`."""
    return _FOLDS * grid_bytes(mode_lattice(particles, radius, 1.0), 1 + modes)


class LowRank:
    """`standard` is this half's own unfiltered map, and `diameter` is a fraction of the box.

    Modes live within `focus`, or else within a generous envelope of the map.
    """

    def __init__(
        self,
        half: PosedHalf,
        standard: Array,
        diameter: float,
        focus: Array | None,
        group: PointGroup,
        workers: Workers,
    ) -> None:
        self.particles, self.poses, self.noise, self.standard = half.particles, half.poses, half.noise, standard
        self.diameter, self.focus, self.group, self.workers = diameter, focus, group, workers
        self.modes: Array = np.zeros((0, 2, 2, 2), _F)
        # Each bin of views has its own mean of z. Otherwise the mean map takes on whichever state crowds a view.
        self.views = view_bins(self.poses.rotations, group)
        self.view_means = np.zeros((self.views.max() + 1, 0))

    def set_radius(self, radius: int) -> None:
        """Work up to this shell from now on."""
        particles = self.particles
        self.radius = particles.disc(radius).radius
        self._batch_size = int(np.clip(_BATCH_SAMPLES // particles.disc(radius).size, 64, 320))
        box = Lattice(particles.disc(radius), 1).box
        self.sphere = masks.sphere(box, self.diameter)
        if self.focus is None:
            grow = 0.06 * self.diameter
            self.envelope = self.sphere * masks.envelope(self.standard, box, self.diameter, 8, 0.12, grow, 0.06)
        else:
            self.envelope = masks.resized(self.focus, box)
        self.mean = masks.flattened(resampled(self.standard, box), self.sphere)
        self.modes = resampled(self.modes, box) if len(self.modes) else np.zeros((0, box, box, box), _F)

        model, everything = self._model(self.modes[:0]), np.arange(len(particles))
        self.noise = residual_noise(
            particles, everything, self.poses, np.ones(len(particles)), model.mean_lattice, model.mean_grid, self.noise,
            self.workers,
        )  # fmt: skip
        self.nuisance = np.ones(POSE_TERMS)
        batches = partition(spread_rows(len(particles), 1000), 100)
        fits = (self._fitter(model)(particles, *self._piece(model, batch)) for batch in batches)
        products, weights = zip(*((fit.products, np.square(fit.amplitude).mean(axis=0)) for fit in fits), strict=True)
        self.nuisance, fitted = nuisance_variances(np.concatenate(products))
        power = np.einsum("npp->np", np.concatenate(products)).mean(axis=0)
        # Pose errors displace some share of an image's signal, and the derivative images leave its square behind.
        self.pose_residue = (
            0.0 if fitted else float((power[1:POSE_TERMS] @ self.nuisance[1:]) ** 2 / (power[0] + 1e-30))
        )
        # The weight of each Fourier voxel in a typical image's squared signal-to-noise ratio.
        by_shell = np.bincount(model.lattice.samples.shell, np.mean(weights, axis=0), box // 2 + 2)
        self._metric = np.sqrt(by_shell / np.maximum(1, np.bincount(shells(box).ravel())))[shells(box)].astype(_F)

    def start(self, count: int, rng: np.random.Generator) -> None:
        """Begin from smooth random deformations of the mean, which overlap real motions far more than noise does."""
        fields = filtered(rng.standard_normal((count, 4, *self.mean.shape), _F), low_pass_gains(2 / self.diameter))
        smooth = filtered(self.mean, low_pass_gains(0.7 * self.radius))
        modes = (fields * np.array([smooth / 2, *np.gradient(smooth)])).sum(axis=1) * self.envelope
        self.modes = np.tensordot(self._principal(modes, 0.3, 0.3).T.astype(_F), modes, 1)
        self.view_means = np.zeros((len(self.view_means), count))

    def keep(self, chosen: Array) -> None:
        self.modes, self.view_means = self.modes[chosen], self.view_means[:, chosen]

    def improve(self, rows: Array) -> None:
        """One round of EM on `rows`."""
        sums = self._accumulate(rows, 2, _DAMPING)
        steps = self._steps(sums)
        denoiser = self._denoiser(steps)
        self.mean += steps[:, 0].sum(axis=0) * self.sphere
        modes = denoiser(self.modes + steps[:, 1:].sum(axis=0))
        # Absorb the coordinates' mean and their covariance within a view, so that the prior stays true.
        counts, totals = sums.moments[:, 0, 0], sums.moments[:, 0, 1:]
        centre = totals.sum(axis=0) / counts.sum()
        means = (totals + _POOLED_WEIGHT * centre) / (counts[:, None] + _POOLED_WEIGHT)
        scatter = sums.moments[:, 1:, 1:].sum(axis=0) - totals.T @ (totals / np.maximum(counts, 1)[:, None])
        self.mean += np.tensordot(centre.astype(_F), modes, 1)
        mixing = np.linalg.cholesky(scatter / counts.sum())
        mixing = mixing @ self._principal(np.tensordot(mixing.T.astype(_F), modes, 1), _WEAKEST, np.inf)
        self.modes = np.tensordot(mixing.T.astype(_F), modes, 1)
        self.view_means = np.linalg.solve(mixing, (means - centre).T).T

    def test(self, rows: Array) -> tuple[Array, Array]:
        """Each mode's strength in particles that did not help to fit it, and its significance in deviations.

        Strength is the variance along the mode beyond the noise's, in units of the noise's.
        """
        evidence = Evidence.joined([modes for modes, _ in self._evidence(self._model(self.modes), rows)])
        covariance = np.linalg.inv(evidence.information + np.eye(len(self.modes)))
        variance = np.einsum("nqq->nq", covariance)
        score, information = np.einsum("nqr,nr->nq", covariance, evidence.score) / variance, 1 / variance - 1
        excess = np.square(score - score.mean(axis=0)) - information
        spread = np.sqrt(2 * np.square(information).sum(axis=0)) + 1e-30
        return excess.sum(axis=0) / (information.sum(axis=0) + 1e-30), excess.sum(axis=0) / spread

    def edge_share(self) -> float:
        """The largest share of a mode's strength that lies in the last quarter of the shells in use."""
        power = np.array([shell_products(mode, mode) for mode in forward(self.modes) * self._metric])
        return float((power[:, 3 * self.radius // 4 + 1 :].sum(axis=1) / power.sum(axis=1)).max())

    def cross_fitted(self, fitted: Array) -> list[Evidence]:
        """Every particle's evidence along modes from which its own noise was taken out, and about its contrasts.

        An undamped step from the other folds alone forgets, to first order, what a fold had added.
        """
        rows = np.arange(len(self.particles))
        steps = self._steps(self._accumulate(fitted, _FOLDS, 0.02))
        denoiser, total = self._denoiser(steps), steps.sum(axis=0)
        parts, members = [], []
        for fold, step in enumerate(steps):
            members.append(rows[self._folds(rows, _FOLDS) == fold])
            parts += self._evidence(self._model(denoiser(self.modes + (total - step)[1:])), members[-1])
        self.modes = denoiser(self.modes + total[1:])
        order = np.argsort(np.concatenate(members))
        return [Evidence.joined(list(kind))[order] for kind in zip(*parts, strict=True)]

    def contrasts(self) -> Evidence:
        """Every particle's evidence about its contrasts, against the mean alone."""
        parts = self._evidence(self._model(self.modes[:0]), np.arange(len(self.particles)))
        return Evidence.joined([contrasts for _, contrasts in parts])

    @property
    def half(self) -> PosedHalf:
        return PosedHalf(self.particles, self.poses, self.noise)

    def separate(self, rows: Array) -> Separation:
        """How the modes combine into nuisances and others, judged on `rows`."""
        model = self._model(np.r_[self.modes, stretch_terms(self.mean)])

        def batch(rows: Array) -> list[Evidence]:
            fit = self._fitter(model)(self.particles, rows, self.poses[rows], np.zeros((len(rows), len(model.grids))))
            return weigh_nuisances(fit, model.lattice.samples.shell)

        parts = self.workers.each(batch, partition(rows, 32))
        return Separation.of([Evidence.joined(list(kind)) for kind in zip(*parts, strict=True)])

    def mix(self, mixing: Array) -> None:
        self.modes = np.tensordot(mixing.T.astype(_F), self.modes, 1)
        self.view_means = np.linalg.solve(mixing, self.view_means.T).T

    def _model(self, modes: Array) -> Model:
        return Model(self.particles, self.radius, self.diameter, self.mean, modes)

    def _fitter(self, model: Model) -> Fitter:
        return partial(model.fit, self.noise, self.nuisance)

    def _piece(self, model: Model, rows: Array) -> tuple[Array, Poses, Array]:
        return rows, self.poses[rows], self.view_means[self.views[rows], : len(model.grids)]

    def _evidence(self, model: Model, rows: Array) -> list[tuple[Evidence, Evidence]]:
        """That of `weigh`, batch by batch."""
        task, piece = partial(weigh, self._fitter(model), model.lattice.samples), partial(self._piece, model)
        return list(self.workers.map(task, self.particles, partition(rows, self._batch_size), piece))

    def _folds(self, rows: Array, count: int) -> Array:
        """A fixed, even scattering of the particles, in which copies of one image stay together."""
        return (self.particles.image[rows] * 0.6180339887 % 1 * count).astype(int)

    def _accumulate(self, rows: Array, folds: int, damping: float) -> Sums:
        """The likelihood's gradient by the mean and the modes, and its curvature at each node."""
        model, count = self._model(self.modes), len(self.modes) + 1
        task = Gradient(self._fitter(model), model.lattice, self.group, count, folds, len(self.view_means), damping)
        members = [part[self._folds(part, folds) == fold] for part in partition(rows, 2500) for fold in range(folds)]
        batches = [batch for each in members if len(each) for batch in partition(each, self._batch_size)]

        def piece(batch: Array) -> tuple[Array, Poses, Array, Array, int]:
            return *self._piece(model, batch), self.views[batch], self._folds(batch[:1], folds)[0]

        size, origin = (
            folds * grid_bytes(model.lattice, count),
            Origin(checksum(self.modes), latent_dimension=count - 1),
        )
        return self.workers.sum(Summation(task, self.particles, batches, piece, 2500, size, origin))

    def _steps(self, sums: Sums) -> Array:
        """What each fold adds to the Newton step, `(folds, 1 + modes, box, box, box)`."""
        sides = 2 * sums.equations[0].volumes
        curvature = sum(equations.grid[..., sides:] for equations in sums.equations)
        for equations in sums.equations:
            equations.grid[..., sides:] = curvature
        return np.array([equations.solve(0.05) for equations in sums.equations])

    def _denoiser(self, steps: Array) -> Denoiser:
        modes = self.modes + steps[:, 1:].sum(axis=0)
        return fit_denoiser(
            modes, steps[::2, 1:].sum(axis=0) - steps[1::2, 1:].sum(axis=0), self.envelope, self.diameter
        )

    def _principal(self, modes: Array, weakest: float, strongest: float) -> Array:
        """Columns that combine `modes` into orthogonal ones, strongest first, with strengths held within bounds."""
        weighted = (forward(modes) * self._metric).reshape(len(modes), -1).view(_F).astype(float)
        strengths, axes = np.linalg.eigh(weighted @ weighted.T)
        strengths = np.maximum(strengths, 1e-10 * strengths[-1] + 1e-300)
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
        axes *= np.sqrt(np.clip(strengths, weakest, strongest) / strengths)
        return axes[:, ::-1]
