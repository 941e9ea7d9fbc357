"""RandomNet as a clusterer of aeon and of sktime. Each module imports its library."""
