"""MEM1: graphs kept alive."""
