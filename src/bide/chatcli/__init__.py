"""Import from ChatCLI, and export to it. `admission` and `export` run in the daemon, so no front may import them."""
