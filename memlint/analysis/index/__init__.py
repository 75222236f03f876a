"""What every file of a project defines, calls and writes. It picks the few files that are worth a full parse."""
