"""The inbox, and the leases on its wakes."""
