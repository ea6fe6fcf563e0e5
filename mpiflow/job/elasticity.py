"""Reads from a launcher's command whether it can outlive a worker."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import dropwhile, pairwise, takewhile
from posixpath import basename

_LAUNCHER = re.compile(r"(mpirun|mpiexec)(\.\w+)?|orterun|prterun|oshrun|horovodrun")
_SHELL = re.compile(r"(ba|da|a|k|z)?sh")
_SHELL_FLAG = re.compile(r"[-+][-a-z]+|pipefail")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c[a-z]*")
_PREFIX = re.compile(r"exec|(.*/)?(env|time)|\w+=.*", re.DOTALL)
_ELASTIC_FLAG = re.compile(r"--(host-discovery-script|min-np|min-num-proc)\b")
_FAULT_TOLERANCE = re.compile(r"with-ft|mpi_ft_enable|enable.recovery|recoverable|disable-auto-cleanup")
_SEPARATOR = re.compile(r"[;\n]+|(&&?|\|\|)\n*")
_REDIRECTION = re.compile(r"[<>|&]+")
_QUIET_FLAGS = ("-q", "-quiet", "--quiet")
_LONGEST_SCRIPT = 16_384  # shlex is slow, and this runs on the watch.


class Elasticity(StrEnum):
    ELASTIC = "Elastic"  # It carries on with the workers that are left.
    RIGID = "Rigid"  # It cannot finish its work without every worker that it started with.
    UNKNOWN = "Unknown"


@dataclass(frozen=True, slots=True)
class Command:
    elasticity: Elasticity = Elasticity.UNKNOWN
    logs_aborts: bool = False  # What mpirun says of a lost worker is sure to reach the pod's log.


def read(words: Sequence[str]) -> Command:
    """`words` are a container's command and arguments."""
    if any(map(_FAULT_TOLERANCE.search, words)):
        return Command()
    words = list(dropwhile(_PREFIX.fullmatch, words))
    program = basename(words[0]) if words else ""
    if _SHELL.fullmatch(program):
        flags = list(takewhile(_SHELL_FLAG.fullmatch, words[1:]))
        script = words[1 + len(flags) :] if any(map(_SCRIPT_FLAG.fullmatch, flags)) else None
        return _read_script(script[0]) if script else Command()
    if not _LAUNCHER.fullmatch(program):
        return Command()
    if program == "horovodrun" and any(map(_ELASTIC_FLAG.match, words)):
        # A pipeline's exit code is that of its last command.
        return Command() if "|" in words or "|&" in words else Command(Elasticity.ELASTIC)
    if program == "horovodrun" and any(_hides_flags(*pair) for pair in pairwise(words)):
        return Command()
    hushed = any(word in _QUIET_FLAGS or _REDIRECTION.fullmatch(word) for word in words)
    return Command(Elasticity.RIGID, logs_aborts=not hushed)


def _hides_flags(previous: str, word: str) -> bool:
    return word.startswith("$") and previous not in ("-np", "--num-proc", "-H", "--hosts", "--hostfile")


def _read_script(script: str) -> Command:
    """A script is as good as its last command, if that is its only launcher. One that goes on after
    mpirun may be starting it again, or saving results."""
    if len(script) > _LONGEST_SCRIPT:
        return Command()
    # shlex drops a comment with its end of line, so each gets a second.
    text = script.replace("\\\n", "").strip("\n\t ;").replace("\n", "\n\n")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=";<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    try:
        words = list(lexer)
    except ValueError:
        return Command()
    start = max((index + 1 for index, word in enumerate(words) if _SEPARATOR.fullmatch(word)), default=0)
    earlier = words[:start]
    if any(_LAUNCHER.fullmatch(basename(word)) for word in earlier):
        return Command()
    last = read(words[start:])
    return Command(last.elasticity) if "exec" in earlier else last  # As in `exec >file`.
