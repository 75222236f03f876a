"""The process between memlint and the script. It confines the script, and ends it even if memlint is killed."""
