"""The file tools: read, write, patch, search and tree."""
