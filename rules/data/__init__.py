"""MEM3: data and batches."""
