"""The inbox, and the routes that carry wakes to their owners."""
