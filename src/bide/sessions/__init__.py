"""Commands under holders: their logs, screens and input."""
