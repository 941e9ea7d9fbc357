"""From raw values to scaled series of one length, without gaps."""
