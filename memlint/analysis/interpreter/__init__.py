"""A flow-sensitive abstract interpreter. It follows calls into the project, and leaves a trace.

Each loop body is followed once: a `Carried` value stands for what earlier passes left in a variable, and closing the
loop ties the knot. Its modules are mutually recursive, like the language, so they import one another as modules.
"""
