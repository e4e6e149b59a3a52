import os
import tempfile
from pathlib import Path

from simplerobust.tests.scipion.home import scipion_environment

# Scipion reads these once, when a test module imports it. They keep it off the network and out of the user's projects.
_home = tempfile.TemporaryDirectory(prefix="simplerobust_scipion_")
os.environ.update(scipion_environment(Path(_home.name)))


def pytest_collection_modifyitems(items):
    """The slowest goes first, or one process would end long after the other."""
    items.sort(key=lambda item: item.path.stem != "test_with_relion")
