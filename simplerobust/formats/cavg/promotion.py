"""The text that makes a model a built-in preset, here or in SIMPLE."""

from typing import Any

from simplerobust.core.cavg.linear import LinearModel
from simplerobust.formats.cavg.models import model_fields

PATCH, FORTRAN = "builtin.patch", "builtin_simple.f90"


def patch_lines(name: str, text: str) -> list[str]:
    """For ``git apply`` in a checkout: every file in the presets folder is a built-in."""
    target, lines = f"simplerobust/formats/cavg/presets/{name}.txt", text.splitlines()
    head = [f"diff --git a/{target} b/{target}", "new file mode 100644", "--- /dev/null", f"+++ b/{target}"]
    return [*head, f"@@ -0,0 +1,{len(lines)} @@", *(f"+{line}" for line in lines)]


def _literal(value: Any) -> str:
    if isinstance(value, bool):
        return ".true." if value else ".false."
    if isinstance(value, str):
        return f"'{value}'"
    if isinstance(value, float):
        return f"{value:.6E}"
    rows = (", ".join(map(_literal, value[start : start + 3])) for start in range(0, len(value), 3))
    return "[ &\n        " + ", &\n        ".join(rows) + " ]"


def fortran_lines(model: LinearModel) -> list[str]:
    symbol = model.name.replace("-", "_").lower()
    constant, function = f"CAVG_QUALITY_MODEL_{symbol.upper()}", f"{symbol}_model_spec"
    values = {name.replace("feature_weights", "weights"): value for name, value in model_fields(model).items()}
    return [
        f"! Adds the preset {model.name} to src/main/cavg_quality/simple_cavg_quality_model.f90.",
        "! 1. Declare its name beside the others, and append it to BUILTIN_MODEL_NAMES.",
        f"character(len=*), parameter :: {constant} = &\n    '{model.name}'",
        "! 2. Add its case to builtin_spec.",
        f"case({constant})",
        f"    spec = {function}()",
        "! 3. Add its function to the module.",
        f"function {function}() result( spec )",
        "    type(cavg_quality_model_spec) :: spec",
        *(f"    spec%{name} = {_literal(value)}" for name, value in values.items()),
        f"end function {function}",
        "! 4. Name it wherever the interface and the help list the presets:",
        "!    git grep -l pool_default_v2",
    ]
