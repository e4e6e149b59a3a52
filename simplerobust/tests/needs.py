"""What some tests need from outside the package. Both Pythons load this."""

import os
from pathlib import Path

import pytest

CHECKOUT = Path(os.environ.get("SIMPLEROBUST_CHECKOUT") or Path(__file__).resolve().parents[2])


def require(present, what):
    """Skip on a user's machine; in CI, what is missing is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def shared_folder():
    require((folder := CHECKOUT.parent / "shared").is_dir(), "the shared data beside the checkout")
    return folder
