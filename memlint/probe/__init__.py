"""Runs inside the training process, where memlint may not be installed: standard library and torch only.

`start.py` loads this folder as a package of its own, so its modules import one another relatively.
"""
