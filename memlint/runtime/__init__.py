"""Starts the training process, and turns what the probe measured into verdicts and estimates."""
