"""Rebuilds the class-average model `general`, and prints the tables of docs/general_model.rst."""

from __future__ import annotations

import argparse
import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import mrcfile
import numpy as np
import starfile
from scipy import signal
from threadpoolctl import threadpool_limits

from benchmarks.common import CHECKOUT, SHARED
from simplerobust.core.cavg.general import FEATURES, GeneralModel, measure
from simplerobust.core.cavg.general.fitting import BAD, GOOD, UNLABELLED, Lesson, balanced_accuracy, fit
from simplerobust.core.cavg.general.terms import OPTIONAL, WEIGHTS
from simplerobust.core.simulate.classes import Conditions, simulate_classes
from simplerobust.core.types import Array

MODEL_FILE = CHECKOUT / "simplerobust/core/cavg/general/general.json"
SIMULATED_SETS = 480
# The number of classes, and the share of good ones. Sets take these in turn.
MIXTURES = ((40, 0.05), (30, 0.2), (30, 0.4), (30, 0.6), (30, 0.8), (24, 1), (30, 0.5), (16, 0), (30, 0.3), (20, 1))
REAL_SHARE = 0.4  # of the training weight
STIFFNESS = 0.001


@dataclass(frozen=True)
class Labelled:
    name: str
    molecule: str
    images: Array
    labels: Array
    population: Array | None
    resolution: Array | None

    def only(self, rows: Array) -> Labelled:
        population, resolution = (None if each is None else each[rows] for each in (self.population, self.resolution))
        return Labelled(self.name, self.molecule, self.images[rows], self.labels[rows], population, resolution)

    def bare(self) -> Labelled:
        return replace(self, population=None, resolution=None)

    def resampled(self, factor: float) -> Labelled:
        box = round(factor * self.images.shape[1])
        return replace(self, images=signal.resample(signal.resample(self.images, box, axis=1), box, axis=2))

    def measure(self) -> Array:
        return measure(self.images, self.population, self.resolution).values


def real_sets() -> list[Labelled]:
    sets = []
    for folder in sorted((SHARED / "data/class_averages").iterdir()):
        rows = list(csv.DictReader((folder / "labels.csv").read_text(encoding="utf-8").splitlines()))
        table = {name: [row[name] or "nan" for row in rows] for name in rows[0]}
        stated = [table.get("population", table.get("population_fraction")), table.get("resolution_A")]
        for model in folder.glob("*_model.star"):
            stated = starfile.read(model)["model_classes"][["rlnClassDistribution", "rlnEstimatedResolution"]].values.T
        population, resolution = (None if each is None else np.array(each, float) for each in stated)
        labels = np.array([{"good": GOOD, "bad": BAD, "unsure": UNLABELLED}[label] for label in table["label"]])
        images = mrcfile.read(min(folder.glob("*.mrcs")))
        sets.append(Labelled(folder.name, folder.name.split("_")[0], images, labels, population, resolution))
    return sets


def simulated_sets(count: int, seed: int) -> Iterator[Labelled]:
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        made = simulate_classes(rng, Conditions.draw(rng), *MIXTURES[index % len(MIXTURES)])
        yield Labelled("simulated", "simulated", made.images, made.good.astype(int), made.population, made.resolution)


def lessons_of(classes: Labelled) -> list[Lesson]:
    """The set with its metadata, with populations alone, and bare. Together they weigh one."""
    values, lessons = classes.measure(), []
    for hidden in ((), ("resolution",), OPTIONAL):
        lessons.append(Lesson.of(np.where(np.isin(list(FEATURES), hidden), np.nan, values), classes.labels, 1 / 3))
    return lessons


def train(simulated: list[list[Lesson]], real: list[tuple[str, list[Lesson]]]) -> GeneralModel:
    """`real` names each set's molecule. A molecule weighs as the square root of its number of sets."""
    counts = Counter(molecule for molecule, _ in real)
    total = sum(count**0.5 for count in counts.values())
    shares = [((1 - REAL_SHARE * bool(real)) / len(simulated), lessons) for lessons in simulated]
    shares += [(REAL_SHARE / counts[molecule] ** 0.5 / total, lessons) for molecule, lessons in real]
    weighted = [replace(each, weight=each.weight * share) for share, lessons in shares for each in lessons]
    return GeneralModel("general", fit(weighted, np.zeros(len(WEIGHTS)), STIFFNESS))


def train_all(sets: list[Labelled], simulated_count: int) -> dict[str, GeneralModel]:
    """By what each model has not seen: a molecule, "real" for any real set, or "nothing"."""
    simulated = [lessons_of(each) for each in simulated_sets(simulated_count, seed=1)]
    real = [(each.molecule, lessons_of(each)) for each in sets]
    models = {name: train(simulated, [each for each in real if each[0] != name]) for name in dict(real)}
    return models | {"real": train(simulated, []), "nothing": train(simulated, real)}


def accuracy(model: GeneralModel, classes: Labelled) -> float:
    return balanced_accuracy(model.judge(classes.measure()).keep, classes.labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped model")
    arguments = parser.parse_args()
    models = train_all(real_sets(), SIMULATED_SETS)
    if arguments.write:
        MODEL_FILE.write_text(models["nothing"].to_json(), encoding="utf-8")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
