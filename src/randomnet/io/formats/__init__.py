"""Parsers from bytes to a ``Table`` or a ``Sheet``, one module for each file format."""
