"""A Scipion of its own for tests, benchmarks and screenshots. Set its variables before Scipion is imported.

In a shell: eval "$(python -m simplerobust.tests.scipion.home FOLDER)"
"""

import shlex
import shutil
import sys
from pathlib import Path

# A queue that runs each job at once, and leaves its script behind.
HOSTS = """[localhost]
NAME = shell
MANDATORY = False
SUBMIT_COMMAND = sh %_(JOB_SCRIPT)s >/dev/null 2>&1; echo 1
SUBMIT_TEMPLATE = : threads=%_(JOB_THREADS)s gpus=%_(GPU_COUNT)s; %_(JOB_COMMAND)s
CANCEL_COMMAND = true
CHECK_COMMAND = echo running
QUEUES = {"default": []}
"""


def scipion_environment(home):
    (home / "config").mkdir(parents=True, exist_ok=True)
    (home / "config/hosts.conf").write_text(HOSTS)
    relion = home / "relion-3.1"
    if (program := shutil.which("relion_refine")) and not relion.exists():
        relion.mkdir()
        (relion / "bin").symlink_to(Path(program).parent)
    return {
        "SCIPION_HOME": str(home),
        "SCIPION_USER_DATA": str(home / "data"),
        "SCIPION_CONFIG": str(home / "config/scipion.conf"),
        "SCIPION_LOCAL_CONFIG": str(home / "config/scipion.conf"),
        "SCIPION_HOSTS": str(home / "config/hosts.conf"),
        "SCIPION_DOMAIN": "pwem",
        "SCIPION_PYTHON": sys.executable,
        "SCIPION_NOTIFY": "False",
        "SCIPION_TEST_NOSYNC": "True",
        "SCIPION_SITE": "http://127.0.0.1:9",
        "RELION_HOME": str(relion),
        "SIMPLEROBUST_MODELS": str(home / "models"),
    }


if __name__ == "__main__":
    print(
        "export",
        *(f"{name}={shlex.quote(value)}" for name, value in scipion_environment(Path(sys.argv[1]).absolute()).items()),
    )
