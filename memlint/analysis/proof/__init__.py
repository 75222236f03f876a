"""Proves that an edit changes no result. Only such an edit is a safe fix.

The interpreter skips code and guesses, which suits finding faults and proves nothing. This works on the syntax of the
whole project instead, and knows only what is harmless: whatever it has no rule for is not proved.
"""
