import os
import tempfile
from pathlib import Path

from simplerobust.tests.scipion.home import scipion_environment

# Scipion reads these once, when a test module imports it. They keep it off the network and out of the user's projects.
_home = tempfile.TemporaryDirectory(prefix="simplerobust_scipion_")
os.environ.update(scipion_environment(Path(_home.name)))
