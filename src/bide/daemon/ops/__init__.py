"""The daemon's operations. Each is thin: it checks its caller and calls a service."""
