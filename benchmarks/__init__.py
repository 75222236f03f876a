"""Commands that measure speed and accuracy. Run them as `python -m benchmarks.NAME`."""
