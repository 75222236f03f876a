"""Shortens the script's loops by what they do, never by the clock. `docs/run.md` describes the method."""
