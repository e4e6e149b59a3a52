"""What the class-average protocols hand to each other in a Scipion project."""

from pwem.objects import EMFile


class CavgQualityModel(EMFile):
    """A model file that selects class averages."""


class CavgQualityTable(EMFile):
    """An analysis table: each class's features, with a manual selection."""
