"""Reports that run after training."""
