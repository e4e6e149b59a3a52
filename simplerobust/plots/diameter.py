"""Images under the circle of a mask."""

from collections.abc import Callable

from matplotlib.figure import Figure
from matplotlib.patches import Circle

from simplerobust.core.types import Array
from simplerobust.plots.folder import DOMINANT


def mask_preview(images: list[Array], pixel_size: float) -> tuple[Figure, Callable[[float], None]]:
    """The figure, and a function that sets the diameter in Å."""
    figure, circles = Figure((7.8, 2.7), layout="constrained"), []
    for panel, image in zip(figure.subplots(1, len(images), squeeze=False)[0], images, strict=True):
        panel.imshow(image, "gray", origin="lower", interpolation="bilinear")
        panel.set_axis_off()
        circles.append(Circle((len(image) // 2, len(image) // 2), 0, fill=False, color=DOMINANT, linewidth=2))
        panel.add_artist(circles[-1])

    def set_diameter(angstrom: float) -> None:
        for circle in circles:
            circle.set_radius(angstrom / pixel_size / 2)

    return figure, set_diameter
