"""The class by which Scipion recognises this package."""

import pwem


class Plugin(pwem.Plugin):
    """Everything runs in Scipion's own environment, so there are no binaries to define."""


Plugin.__module__ = "simplerobust"  # Scipion derives the package's path from this name.
