"""MEM4: lifetimes."""
