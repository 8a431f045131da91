"""The one reader of shell command lines. It needs only the standard library, until grammar is checked."""
