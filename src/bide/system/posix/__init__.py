"""The parts of `system` for Linux, macOS and the BSDs."""
