"""The errors that users are meant to see."""


class InputError(ValueError):
    """A file or setting that cannot be used. The message is one line that names the cause."""


class ChangedError(InputError):
    """A run cannot be resumed, because its inputs or settings are not what they were."""


class FallbackError(InputError):
    """The job would have fallen back to the standard map, and `robust_rec_strict` forbids that."""
