"""Jobs, their conditions and their probes."""
