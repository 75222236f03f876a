"""The language server: a thin front end on the engine."""
