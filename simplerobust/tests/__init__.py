"""pytest runs every test. Scipion's runner knows only classes, and is given those of the protocols."""


def load_tests(loader, tests, pattern):
    return loader.loadTestsFromNames(
        [f"{__name__}.test_protocol_{name}" for name in ("conversion", "refine3d", "classes")]
    )
