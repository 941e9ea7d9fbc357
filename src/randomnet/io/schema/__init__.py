"""Schema inference: a detector for each table layout, and selection among their proposals."""
