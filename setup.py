import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
CLUSTER = ["distributed>=2025.1", "dask-jobqueue>=0.9", "cryptography"]

setup(
    name="scipion-em-simplerobust",
    version=re.search(r'__version__ = "(.+)"', (HERE / "simplerobust/__init__.py").read_text())[1],
    description="Gold-standard cryo-EM refinement to the dominant conformation",
    long_description=(HERE / "README.rst").read_text(encoding="utf-8"),
    long_description_content_type="text/x-rst",
    license="GPL-3.0-only",
    keywords="scipion scipion-3 cryo-em single-particle",
    packages=find_packages(include=["simplerobust*"]),
    package_data={"": ["*.j2", "*.txt", "*.json", "*.conf", "*.png", "*.template"]},
    python_requires=">=3.11,<3.13",
    # Scipion fixes the versions of NumPy, SciPy, matplotlib and mrcfile.
    install_requires=[
        "scipion-em>=3.11",
        "scipion-pyworkflow>=3.11",
        "numpy",
        # Scipion's own choice, repeated so that pip does not try every other release and build one from source.
        "scipy<=1.10.0; python_version < '3.12'",
        "scipy==1.11.2; python_version >= '3.12'",
        "matplotlib",
        "mrcfile",
        "numba>=0.68",
        "ducc0>=0.42",
        "pandas>=2.2",
        "pyarrow>=14,<26",  # later releases refuse Scipion's NumPy
        "typer>=0.35",
        "rich",
        "jinja2",
        "threadpoolctl",
        "psutil",
    ],
    extras_require={
        "cluster": CLUSTER,
        "dev": [
            *CLUSTER,
            *("pytest", "pytest-xdist", "hypothesis", "starfile>=0.5.13", "ruff", "mypy", "import-linter"),
            *("scipion-app", "scipion-em-relion"),
        ],
    },
    entry_points={
        "console_scripts": ["simplerobust = simplerobust.cli.app:main"],
        "pyworkflow.plugin": ["simplerobust = simplerobust"],
    },
)
