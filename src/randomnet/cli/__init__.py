"""The command line, with one module for each command.

Modules import the library inside functions, so that ``--help`` does not load NumPy.
"""
