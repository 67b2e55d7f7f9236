"""Scripts that run on nodes.

Each imports nothing of daskops but its neighbours here, so that it can be piped as one file.
Functions of a script run that way are pickled by value, which is what lets workers run them.
"""
