"""From paths to findings: discovery, configuration, cache, workers, suppression, baselines and fixes."""
