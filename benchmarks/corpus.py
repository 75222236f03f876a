"""The pinned corpus: twelve packages of real training code, unpacked outside the checkout."""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

PINS = Path(__file__).with_name("corpus.txt")
PROJECT_PACKAGES = ("recbole", "pyod", "deepod", "deeprobust")
"""A project of about 100,000 lines."""
RESEARCH_PACKAGES = (*PROJECT_PACKAGES, "pyabsa", "scarches")


def corpus_folder() -> Path:
    """`MEMLINT_CORPUS` names one that is already unpacked."""
    if given := os.environ.get("MEMLINT_CORPUS"):
        return Path(given)
    folder = platformdirs.user_cache_path("memlint-corpus") / hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]
    if not (folder / "pyproject.toml").exists():
        flags = ["--quiet", "--no-deps", "--no-compile", "--ignore-requires-python", "--only-binary", ":all:"]
        subprocess.run([sys.executable, "-m", "pip", "install", *flags, "--target", folder, "-r", PINS], check=True)
        (folder / "pyproject.toml").touch()
    return folder
