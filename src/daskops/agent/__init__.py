"""Scripts that run on nodes.

Each is one file that imports nothing of daskops, so that it can be piped to a node's Python.
Functions of a script run that way are pickled by value, which is what lets workers run them.
"""
