"""The one exception that the local cluster raises."""


class LocalClusterError(Exception):
    """Something could not be fetched, started or reached. The message is written for the user."""
