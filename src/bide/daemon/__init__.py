"""The socket server, its wiring and its recovery."""
