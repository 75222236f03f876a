"""What rules may ask. Each module derives one kind of fact from the interpreter's trace."""
