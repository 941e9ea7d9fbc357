"""Conversion of tables and their schemas to a ``SeriesCollection``."""
