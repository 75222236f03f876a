"""Python imports this in every process that the script starts, as its folder is on their `PYTHONPATH`."""

import importlib
import os
import runpy
import sys


def _join() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if each != folder]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the environment's own
    except ImportError:
        sys.modules[__name__] = ours
    start, request = os.path.join(os.path.dirname(folder), "start.py"), os.environ.get("MEMLINT_REQUEST")
    if sys.version_info < (3, 10) or not request or not os.path.exists(request):
        return
    script = sys.argv[0]
    if script.endswith(".py") and script != start and os.name == "posix":
        # Python would compile its main script without the hooks that shorten loops.
        options = sys.orig_argv[1 : -len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, start, "--child", *sys.argv])
    runpy.run_path(start)["load"]("process").join(request)


_join()
