"""One log for our messages and our libraries': JSON lines, or plain text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import Processor

_DEBUG_VERBOSITY = 4


def configure(verbosity: int) -> None:
    level = logging.DEBUG if verbosity >= _DEBUG_VERBOSITY else logging.INFO
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render: Processor = (
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[*stamps, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=stamps))
    # The kubeconfig loader warns of what it then raises, and debug messages of others may hold payloads.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("kubernetes").setLevel(logging.ERROR)
