"""How long work tells its caller where it is."""


class Progress:
    """Ignores everything. An interface overrides what it shows; `advance` comes from any thread."""

    def stage(self, name: str, total: int | None = None) -> None:
        """A new stage begins, which will visit about `total` particles."""

    def advance(self, count: int) -> None:
        """So many particles were visited."""

    def note(self, text: str) -> None:
        """Something that the user should read."""
