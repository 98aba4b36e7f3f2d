"""Scenarios: what a sandbox holds when it starts, and the applications that run on it."""
