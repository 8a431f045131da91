"""The holder on Windows, and the calls to Windows that the daemon and clients share with it."""
