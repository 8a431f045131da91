"""The versions of the program and of its wire protocol."""

VERSION = "0.1.0"

# Raised only when an older peer could no longer understand a message. New fields and operations are free.
PROTOCOL = 1
