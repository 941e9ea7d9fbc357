"""Cell-level parsing: types, numbers, timestamps, column names, headers and footers."""
