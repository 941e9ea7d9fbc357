"""From features and their neighbour graph to clusters."""
