"""Rebuilds the class-average model `general`, and prints the tables of docs/general_model.rst."""

import argparse
import csv
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import mrcfile
import numpy as np
import starfile
from scipy import signal
from threadpoolctl import threadpool_limits

from benchmarks.common import CHECKOUT, SHARED, print_table
from simplerobust.core.cavg.general import FEATURES, GeneralModel, measure
from simplerobust.core.cavg.general.fitting import BAD, GOOD, UNLABELLED, Lesson, balanced_accuracy, fit
from simplerobust.core.cavg.general.frame import Frame, distances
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

    def masked(self) -> Labelled:
        """By a soft circle that just holds the particle."""
        box = self.images.shape[1]
        radius = 1.4 * box * Frame.survey(self.images, np.flatnonzero(self.images.any(axis=(1, 2)))).radius
        return replace(
            self, images=self.images * (1 - np.sin(np.pi * np.clip((distances(box) - radius) / 4, -0.5, 0.5)))
        )

    def nearly_all_junk(self) -> Labelled:
        """The bad classes, and the first two good ones."""
        good = self.labels == GOOD
        return self.only((self.labels == BAD) | (good & (np.cumsum(good) <= 2)))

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
    weighted = [each._replace(weight=each.weight * share) for share, lessons in shares for each in lessons]
    return GeneralModel("general", fit(weighted, np.zeros(len(WEIGHTS)), STIFFNESS))


def train_all(sets: list[Labelled], simulated_count: int) -> dict[str, GeneralModel]:
    """By what each model has not seen: a molecule, "real" for any real set, or "nothing"."""
    simulated = [lessons_of(each) for each in simulated_sets(simulated_count, seed=1)]
    real = [(each.molecule, lessons_of(each)) for each in sets]
    models = {name: train(simulated, [each for each in real if each[0] != name]) for name in dict(real)}
    return models | {"real": train(simulated, []), "nothing": train(simulated, real)}


def kept(model: GeneralModel, classes: Labelled) -> Array:
    return model.judge(classes.measure()).keep


def accuracy(model: GeneralModel, classes: Labelled) -> float:
    return balanced_accuracy(kept(model, classes), classes.labels)


def _tally(model: GeneralModel, classes: Labelled, side: int) -> str:
    """How many good classes are kept, or bad ones rejected."""
    right = kept(model, classes)[classes.labels == side] == side
    return f"{right.sum()}/{len(right)}"


def print_real(models: dict[str, GeneralModel], sets: list[Labelled]) -> None:
    rows, scores = [], []
    for classes in sets:
        model = models[classes.molecule]
        rows.append({"Set": classes.name, "Good kept": _tally(model, classes, GOOD)})
        if BAD in classes.labels:
            trials = {
                "Accuracy": (model, classes),
                "Images only": (model, classes.bare()),
                "No real set": (models["real"], classes),
            }
            scores.append({name: accuracy(*trial) for name, trial in trials.items()})
            rows[-1] |= {"Bad rejected": _tally(model, classes, BAD)} | {k: f"{v:.2f}" for k, v in scores[-1].items()}
    rows.append({"Set": "Mean"} | {name: f"{np.mean([each[name] for each in scores]):.3f}" for name in scores[0]})
    print_table("Real sets, each molecule left out", rows)


def print_altered(models: dict[str, GeneralModel], sets: list[Labelled]) -> None:
    pairs = [(models[each.molecule], each.bare()) for each in sets]
    mixed = [(model, each) for model, each in pairs if BAD in each.labels]

    def changed(factor: float) -> list[float]:
        return [np.mean(kept(model, each) != kept(model, each.resampled(factor))) for model, each in pairs]

    def alone(side: int) -> list[float]:
        return [
            np.mean([accuracy(model, each.only(np.array([row]))) for row in np.flatnonzero(each.labels == side)])
            for model, each in mixed
        ]

    figures = {
        "Half the box: decisions changed": changed(0.5),
        "Twice the box: decisions changed": changed(2),
        "Tight mask: accuracy": [accuracy(model, each.masked()) for model, each in mixed],
        "All bad and two good: accuracy": [accuracy(model, each.nearly_all_junk()) for model, each in mixed],
        "Good classes only: kept": [accuracy(model, each.only(each.labels == GOOD)) for model, each in mixed],
        "Bad classes only: rejected": [accuracy(model, each.only(each.labels == BAD)) for model, each in mixed],
        "One good class alone: kept": alone(GOOD),
        "One bad class alone: rejected": alone(BAD),
    }
    rows = [
        {"Trial": name, "Mean": f"{np.mean(each):.2f}", "Range": f"{min(each):.2f} to {max(each):.2f}"}
        for name, each in figures.items()
    ]
    print_table("Real sets altered, images only", rows)


def print_simulated(model: GeneralModel) -> None:
    scores = np.reshape([accuracy(model, each) for each in simulated_sets(150, seed=2)], (-1, len(MIXTURES)))
    shares = np.array([share for _, share in MIXTURES])
    groups = {
        "5% good": shares == 0.05,
        "20 to 80% good": (shares > 0.1) & (shares < 1),
        "All good": shares == 1,
        "All junk": shares == 0,
    }
    print_table("Fresh simulated sets", [{name: f"{scores[:, which].mean():.2f}" for name, which in groups.items()}])


def print_constructed(model: GeneralModel) -> None:
    folder = SHARED / "reference/cavg/constructed_a"
    population, resolution, labels = np.loadtxt(folder / "classes.csv", delimiter=",", skiprows=1, usecols=(1, 2, 4)).T
    whole = Labelled("", "", mrcfile.read(folder / "classes.mrcs"), labels, population, resolution)
    clean = _tally(model, whole.only(labels == GOOD), GOOD)
    print(f"\nA very small particle: accuracy {accuracy(model, whole):.2f}; of its good classes alone {clean} kept")


def print_speed(model: GeneralModel, sets: list[Labelled]) -> None:
    images = np.concatenate([each.images for each in sets if each.images.shape[1] == 128])
    images = np.resize(images, (200, 128, 128))
    seconds = timeit.repeat(lambda: model.judge(measure(images).values), timer=time.process_time, number=1)
    print(f"\n200 classes of box 128: {np.median(seconds):.2f} CPU seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped model")
    arguments = parser.parse_args()
    sets = real_sets()
    models = train_all(sets, SIMULATED_SETS)
    if arguments.write:
        MODEL_FILE.write_text(models["nothing"].to_json(), encoding="utf-8")
    print_real(models, sets)
    print_altered(models, sets)
    print_simulated(models["nothing"])
    print_constructed(models["nothing"])
    print_speed(models["nothing"], sets)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
