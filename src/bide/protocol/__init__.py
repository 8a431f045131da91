"""Every operation of the daemon, with its arguments and its reply."""
