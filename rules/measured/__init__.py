"""MEM9: from the runtime check."""
