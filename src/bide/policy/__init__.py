"""Rules, approvals and secrets."""
