"""One file for each rule. Its docstring is its manual page, and the examples in it run as tests."""
