import os
import sys

# `python -m` puts the working folder first, where a user's `random.py` would hide the standard library's.
if sys.path and sys.path[0] == os.getcwd() and not __file__.startswith(os.path.join(sys.path[0], "memlint")):
    del sys.path[0]

from memlint.cli import main

main()
