"""The parts of `system` for Windows 10 and later. `posix/` says what each name is for."""
