"""The process that holds one command. It imports only the standard library and this package."""
