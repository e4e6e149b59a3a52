"""pytest runs every test. Scipion's runner knows only classes, and is given those of the protocols."""


def load_tests(loader, tests, pattern):
    names = "conversion", "forms", "engine", "refine3d", "classes", "frozen"
    return loader.loadTestsFromNames([f"{__name__}.scipion.test_{name}" for name in names])
