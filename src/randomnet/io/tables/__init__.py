"""Tables keyed by series id: labels, examples and attributes."""
