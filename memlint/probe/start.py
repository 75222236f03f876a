"""The training process's entry point: `python start.py REQUEST`, or `python start.py --child SCRIPT...`."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType

_PACKAGE = "_memlint_probe"


def load(module: str) -> ModuleType:
    if _PACKAGE not in sys.modules:
        folder = os.path.dirname(os.path.abspath(__file__))
        spec = importlib.util.spec_from_file_location(_PACKAGE, os.path.join(folder, "__init__.py"))
        assert spec is not None
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE}.{module}")


if __name__ == "__main__":
    if os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]  # its modules must not hide the script's
    if sys.argv[1] == "--child":
        load("script").execute(sys.argv[2], sys.argv[3:], is_module=False)
    else:
        load("script").main(sys.argv[1])
