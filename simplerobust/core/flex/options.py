"""What the estimator can be told. `simplerobust.jobs.settings` explains each field and gives its default."""

from dataclasses import dataclass

from simplerobust.core.types import Array


@dataclass(frozen=True)
class FlexOptions:
    embedding: str
    k_nn: int
    view_balance: bool
    estimator: str
    preimage_ndim: int
    seed: int
    # The low-rank embedding.
    max_modes: int
    flex_resolution: float | None
    density: str
    focus: Array | None  # a mask on the particles' box
    # The pixel graph.
    nspace: int
    nang_nbrs: int
    neigs: int
    icm: bool
    bandwidth_mode: str
    bandwidth_tune: float
    lp: float
