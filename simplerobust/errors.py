"""The error that users are meant to see."""


class InputError(ValueError):
    """A file or setting that cannot be used. The message is one line that names the cause."""
