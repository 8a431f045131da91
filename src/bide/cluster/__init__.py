"""Several machines as one: PostgreSQL keeps the jobs, wakes and conversations, and Temporal times the ticks."""
