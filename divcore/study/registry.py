"""The names a study may use, each mapped to the class behind it.

Classes are imported on first use, so that listing names costs nothing. A study adds its own under `extensions`.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

METHODS = {
    "div": "divcore.methods.div:DIV",
    "div_reference": "divcore.methods.div_reference:DIVReference",
}

SCENARIOS: dict[str, str] = {
}


def load_class(target: str) -> Any:
    """The class named by `package.module:Class` or by `/absolute/file.py:Class`."""
    source, _, name = target.rpartition(":")
    if not source.endswith(".py"):
        return getattr(importlib.import_module(source), name)
    module_name = f"divcore_extension_{source.encode().hex()}"
    if module_name not in sys.modules:
        # A file's neighbours are importable from it, as they are from a script.
        sys.path.append(str(Path(source).parent))
        spec = importlib.util.spec_from_file_location(module_name, source)
        assert spec and spec.loader
        sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]
            raise
    return getattr(sys.modules[module_name], name)
