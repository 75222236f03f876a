"""Shortens the script's loops by what they do, never by the clock. `docs/trials.md` describes the method."""
