"""MEM2: gradient mode."""
