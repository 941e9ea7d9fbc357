"""The model file: its format, and migrations from earlier formats."""
