"""The agent's conversations as the daemon keeps them, and their headless runners."""
