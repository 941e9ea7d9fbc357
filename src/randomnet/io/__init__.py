"""Readers for files and data frames, and writers for output tables."""
