"""Explains an out-of-memory error from a log, and shows what holds the GPU now."""
