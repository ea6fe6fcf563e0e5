"""Deterministic Temporal workflows: they decide, and touch nothing."""
