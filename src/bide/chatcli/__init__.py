"""ChatCLI's snapshots of parked agents, and how they map to bide's journals, models and parks."""
