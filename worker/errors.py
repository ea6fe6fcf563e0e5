class FatalError(Exception):
    """The operator cannot run. The message is one line, and says what to do."""
