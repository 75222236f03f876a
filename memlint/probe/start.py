"""The training process's entry point: `python start.py REQUEST`."""

import sys

if __name__ == "__main__":
    del sys.path[0]  # this folder: its modules must not hide the script's
    import importlib
    import importlib.util
    import os

    folder = os.path.dirname(os.path.abspath(__file__))
    spec = importlib.util.spec_from_file_location("_memlint_probe", os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_memlint_probe.script").main(sys.argv[1])
