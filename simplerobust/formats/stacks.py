"""Finding and reading the images that a particle table names."""

from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import MrcFile


class Stacks:
    """The images of `names`, each ``number@file``. Relative files are sought below `roots`, in order."""

    def __init__(self, names: pd.Series, roots: list[Path], source: Path) -> None:
        parts = names.astype(str).str.extract(r"^(?:([0-9]{1,15})@)?(.+?)(?::mrcs?)?$")
        self.numbers = parts[0].fillna("1").astype(np.int64).to_numpy()
        self.file_index, self.names = pd.factorize(parts[1].fillna("(empty)"))
        # One root serves every file: stacks of one name in two projects must not be mixed.
        missing: dict[Path, str] = {}
        for root in roots:
            missing[root] = next((name for name in self.names if not (root / name).is_file()), "")
            if not missing[root]:
                break
        else:
            name = max(missing.values(), key=self.names.get_loc)
            tried = "" if Path(name).is_absolute() else f" (looked in {', '.join(map(str, roots))}; see --data-folder)"
            raise InputError(f"{source} names the stack {name}, which was not found{tried}.")
        self.root = root
        self.files = [MrcFile.open(root / name) for name in self.names]
        self.box = self.files[0].shape[1]
        for file in self.files:
            if file.shape[1:] != (self.box, self.box):
                raise InputError(
                    f"{file.path} has images of {file.shape[2]} x {file.shape[1]} pixels; "
                    f"all must be {self.box} x {self.box}."
                )
        counts = np.array([file.shape[0] for file in self.files])[self.file_index]
        for row in np.flatnonzero((self.numbers < 1) | (self.numbers > counts))[:1]:
            raise InputError(
                f"{source}, particle {row + 1}: {names.iloc[row]} is not in its stack of {counts[row]} images."
            )
        for row in np.flatnonzero(parts[0].isna().to_numpy() & (counts > 1))[:1]:
            raise InputError(f"{source}, particle {row + 1}: {names.iloc[row]} lacks its number in the stack (1@...).")

    def identities(self) -> Array:
        """One number for each distinct image, counted from zero whatever the order of the rows."""
        rank = np.argsort(np.argsort(self.names.to_numpy(str)))
        return np.unique(rank[self.file_index] * (self.numbers.max() + 1) + self.numbers, return_inverse=True)[1]

    def absolute_names(self) -> Array:
        paths = [str(file.path.absolute()) for file in self.files]
        images = zip(self.numbers, self.file_index, strict=True)
        return np.array([f"{number:06d}@{paths[index]}" for number, index in images], object)

    def read(self, rows: Array) -> Array:
        """Float32 images `(n, box, box)`."""
        indices = self.file_index[rows]
        if (indices == indices[0]).all():
            images = self.files[indices[0]].read(self.numbers[rows] - 1)
        else:
            images = np.empty((len(rows), self.box, self.box), np.float32)
            for index in np.unique(indices):
                images[indices == index] = self.files[index].read(self.numbers[rows[indices == index]] - 1)
        flat = images.reshape(len(rows), -1)
        for row in rows[~np.isfinite(flat @ np.ones(flat.shape[1], np.float32))][:1]:
            path = self.files[self.file_index[row]].path
            raise InputError(
                f"{path}, image {self.numbers[row]} has pixels that are not numbers: remove this particle."
            )
        return images
