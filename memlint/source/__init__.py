"""Files and notebooks to text, and text to a syntax tree with positions."""
