"""The process that holds one command.

It imports only the standard library and this package, all of it at start: a holder may outlive the
installation that it came from. Its files and messages are described in docs/architecture.md.
"""
