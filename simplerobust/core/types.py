"""Names that every layer shares."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
FFT_IMAGES = 16  # small images are transformed so many at once
