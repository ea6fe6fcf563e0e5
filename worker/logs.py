"""One log for our messages and our libraries': JSON lines, or plain text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

_DEBUG_VERBOSITY = 4


def configure(verbosity: int) -> None:
    level = logging.DEBUG if verbosity >= _DEBUG_VERBOSITY else logging.INFO
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        _name_the_job,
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
    logging.getLogger("asyncio").addFilter(_is_not_a_closed_handshake)
    logging.captureWarnings(True)


def _is_not_a_closed_handshake(record: logging.LogRecord) -> bool:
    """uvloop reports a request that was cancelled during its TLS handshake as a fatal error."""
    return not (record.exc_info and str(record.exc_info[1]).endswith("the handler is closed"))


def _name_the_job(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """The Temporal SDK's messages carry a workflow id, which is the job's name."""
    for extra in ("temporal_workflow", "temporal_activity"):
        if workflow_id := getattr(event.get("_record"), extra, {}).get("workflow_id"):
            event.setdefault("job", workflow_id)
    return event
