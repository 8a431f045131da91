"""The command line: parse, call the daemon, show."""
