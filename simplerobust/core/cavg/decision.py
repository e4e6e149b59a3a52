"""What any model says about a set of classes."""

from dataclasses import dataclass

from simplerobust.core.types import Array


@dataclass(frozen=True)
class Decision:
    scores: Array
    keep: Array
    hard: Array  # rejected whatever the threshold
    clusters: Array  # 1 or 2; 0 for the hard rejects
    reasons: list[str]  # empty for the kept classes
    threshold: float
    raw_threshold: float  # before the model's margin
    soft_reason: str  # SIMPLE's word for how the threshold came about

    @property
    def soft_rejected(self) -> int:
        return int((~self.keep & ~self.hard).sum())

    @property
    def soft_decision(self) -> str:
        return "soft_threshold" if self.soft_rejected else "hard_only"
