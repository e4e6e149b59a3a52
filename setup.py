import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent


def on_engine(*requirements):
    return [f"{requirement}; python_version >= '3.15'" for requirement in requirements]


def on_scipion(*requirements):
    return [f"{requirement}; python_version < '3.13'" for requirement in requirements]


CLUSTER = on_engine("distributed>=2027.1", "dask-jobqueue>=0.9", "cryptography>=51")

setup(
    name="scipion-em-simplerobust",
    version=re.search(r'__version__ = "(.+)"', (HERE / "simplerobust/__init__.py").read_text(encoding="utf-8"))[1],
    description="Gold-standard cryo-EM refinement to the dominant conformation",
    long_description=(HERE / "README.rst").read_text(encoding="utf-8"),
    long_description_content_type="text/x-rst",
    license="GPL-3.0-only",
    keywords="scipion scipion-3 cryo-em single-particle",
    packages=find_packages(include=["simplerobust*"]),
    package_data={"": ["*.j2", "*.json", "*.conf", "*.png", "*.template", "*.tar.xz", "presets/*.txt"]},
    # Python 3.15 gets the engine and its command line. Scipion's Python, 3.8 to 3.12, gets the plugin that starts it.
    python_requires=">=3.8,!=3.13.*,!=3.14.*",
    install_requires=[
        *on_engine(
            "numpy>=2.5",
            "scipy>=1.18",
            "matplotlib>=3.11",
            "pillow>=13.1",
            "mrcfile>=1.5.4",
            "numba>=0.68",
            "ducc0>=0.42",
            "pandas>=3.1",
            "pyarrow>=27",
            "typer>=0.37",
            "rich>=15",
            "jinja2>=3.1",
            "threadpoolctl>=3.8",
            "psutil>=7.2",
        ),
        *on_scipion("scipion-em"),
    ],
    extras_require={
        "cluster": CLUSTER,
        "dev": [
            *CLUSTER,
            *("pytest", "pytest-xdist"),
            *on_engine("hypothesis", "starfile>=0.5.13", "ruff", "mypy", "import-linter"),
            *on_scipion("scipion-app", "scipion-em-relion"),
        ],
    },
    entry_points={
        "console_scripts": ["simplerobust = simplerobust.__main__:main"],
        "pyworkflow.plugin": ["simplerobust = simplerobust"],
    },
)
