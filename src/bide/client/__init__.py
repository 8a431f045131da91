"""The way to the daemon, for every front and for other programs."""
