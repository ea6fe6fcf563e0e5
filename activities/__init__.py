"""Repeatable effects on the cluster: they act, and decide nothing."""
