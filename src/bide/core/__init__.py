"""Pure types, state tables, times, matchers, settings and errors."""
