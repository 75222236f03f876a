"""Finds the line that makes a training run go out of GPU memory."""

from memlint.api import check, check_source
from memlint.engine.config import ConfigError
from memlint.findings import Finding, Report

__all__ = ["ConfigError", "Finding", "Report", "check", "check_source"]
