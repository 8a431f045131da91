"""bide lets an AI agent wait for free."""
