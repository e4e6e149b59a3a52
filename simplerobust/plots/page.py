"""report.html: one file, which needs no network. Every job's template extends `base.html.j2`."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image
lazy from matplotlib.figure import Figure

from simplerobust.core.types import Array
from simplerobust.formats.atomic import replacing
from simplerobust.summary import REPORT, read_summary


def inline(picture: Figure | Array) -> str:
    """An image's `src`, from a figure or from uint8 pixels `(rows, columns)` or `(rows, columns, 3)`."""
    buffer = io.BytesIO()
    if isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(buffer, "png", compress_level=3)
    else:
        picture.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(folder: Path, template: str, **values: Any) -> None:
    """`template` is a path below this package. It sees the run's `summary`, `values` and the filter `inline`."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["inline"] = inline
    page = environment.get_template(template).render(summary=read_summary(folder), **values)
    with replacing(folder / REPORT) as file:
        file.write(page.encode(errors="replace"))
