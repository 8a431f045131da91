"""Carries wakes to their owners: the courier, and a file for each route."""
