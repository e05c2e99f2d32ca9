"""The errors that a program raises, and what each exception means to the supervisor."""

from __future__ import annotations

import math
import os
import traceback
from datetime import timedelta

from . import wire

MAX_THROTTLE_SECONDS = 86400
MAX_SNOOZE_SECONDS = 3650 * 86400

# The most characters of an error's message, of one part of its traceback, and of all the parts.
MAX_MESSAGE_CHARS, MAX_PART_CHARS, MAX_TRACEBACK_CHARS = 2000, 500, 5000
TRACEBACK_MARK = "\n\f\n"

printed_ways: set[object] = set()


def seconds_in(delay: float | timedelta) -> float:
    return delay.total_seconds() if isinstance(delay, timedelta) else float(delay)


class ItemError(Exception):
    """Return one in place of an output. It costs that item an attempt, or all if permanent.

    The handler of serve_each() may also raise it.
    """

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class Snooze(Exception):
    """Return one in place of an output, and the item comes again after that long, free of charge.

    The handler of serve_each() may also raise it. Raised in serve(), it puts off the whole batch.
    """

    def __init__(self, seconds: float | timedelta) -> None:
        super().__init__(seconds)
        if not seconds_in(seconds) <= MAX_SNOOZE_SECONDS:
            raise ValueError(f"Snooze takes seconds, of at most 3,650 days, not {seconds!r}")
        self.seconds = max(seconds_in(seconds), 0.0)


class JobError(Exception):
    """Raise it when no item of the job could succeed. The job is paused with this reason."""


class DeviceError(Exception):
    """Raise it when the device is at fault, whatever the items. No item is charged."""


class Throttled(Exception):
    """Raise it to be given nothing of this job for a while. No item is charged."""

    def __init__(self, seconds: float | timedelta, message: str = "asked to wait") -> None:
        super().__init__(message)
        self.seconds = seconds_in(seconds)

    def __reduce__(self) -> tuple[type[Throttled], tuple[float, str]]:
        """Lets it be raised in a process pool."""
        return type(self), (self.seconds, str(self))


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be printed)"


def describe(error: BaseException) -> str:
    """Returns the error's type and message on one line, with those of a group's members."""
    members = "; ".join(map(describe, members_of(error)))
    return f"{type(error).__name__}: {members or text_of(error)}"


def describe_in_full(error: BaseException) -> str:
    """Returns the error with its traceback, from the program's first frame on.

    Of a long traceback, the end is kept. TRACEBACK_MARK lets the supervisor tell the two apart.
    """
    trace = error.__traceback__
    ours = os.path.dirname(__file__)
    while trace is not None and os.path.dirname(trace.tb_frame.f_code.co_filename) == ours:
        trace = trace.tb_next
    if trace is None:
        return describe(error)
    parts = traceback.format_exception(type(error), error, trace)
    text = "".join(
        part if len(part) <= MAX_PART_CHARS else part[:MAX_PART_CHARS] + "...\n" for part in parts
    )
    if len(text) > MAX_TRACEBACK_CHARS:
        text = "Traceback (its end only):\n" + text[-MAX_TRACEBACK_CHARS:].partition("\n")[2]
    return f"{describe(error)[:MAX_MESSAGE_CHARS]}{TRACEBACK_MARK}{text}"


def print_once(error: BaseException) -> None:
    """Prints one traceback for each way of failing, since a million items may fail alike."""
    lines = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    way = (type(error), *lines[:20])
    if not isinstance(error, ItemError) and snooze_in(error) is None and way not in printed_ways:
        printed_ways.add(way)
        traceback.print_exception(type(error), error, error.__traceback__)


def members_of(error: BaseException) -> tuple[BaseException, ...]:
    """Returns the exceptions in a group, such as asyncio.TaskGroup raises."""
    is_group = any(base.__name__ == "BaseExceptionGroup" for base in type(error).__mro__)
    return getattr(error, "exceptions", ()) if is_group else ()


def snooze_in(error: BaseException) -> Snooze | None:
    """Returns the error if it is a Snooze, or the longest one of a group that has nothing else."""
    if isinstance(error, Snooze):
        return error
    members = members_of(error)
    snoozes = [snooze for snooze in map(snooze_in, members) if snooze is not None]
    if not snoozes or len(snoozes) < len(members):
        return None
    return max(snoozes, key=lambda snooze: snooze.seconds)


def answer_for(error: BaseException) -> wire.Answer:
    """Returns the answer that charges an item for the error, or that snoozes it."""
    if (snooze := snooze_in(error)) is not None:
        return wire.SNOOZED, math.ceil(snooze.seconds * 1000).to_bytes(8, "little")
    if not isinstance(error, ItemError):
        return wire.ERROR, wire.message_bytes(describe_in_full(error))
    kind = wire.PERMANENT_ERROR if error.permanent else wire.ERROR
    return kind, wire.message_bytes(text_of(error))


def ending_for(error: BaseException) -> wire.Ending:
    """Returns how a raised error ends its piece. With BATCH_FAILED, an item may be at fault."""
    if isinstance(error, JobError):
        return wire.Ending(wire.JOB_FAULT, text_of(error))
    if isinstance(error, DeviceError):
        return wire.Ending(wire.DEVICE_FAULT, text_of(error))
    if isinstance(error, Throttled):
        seconds = min(MAX_THROTTLE_SECONDS, max(0.001, error.seconds))
        return wire.Ending(wire.THROTTLED, text_of(error), round(seconds * 1000))
    for ending in map(ending_for, members_of(error)):
        if ending.status != wire.BATCH_FAILED:
            return ending
    return wire.Ending(status_by_name(error), describe(error))


def status_by_name(error: BaseException) -> int:
    """Recognises CUDA and out-of-memory errors by name, so that no framework need be imported."""
    if isinstance(error, ItemError):
        return wire.BATCH_FAILED
    name, message = type(error).__name__, text_of(error)
    from_cuda = "CUDA" in message or "CUDA" in name or "CUDNN_STATUS" in message
    if isinstance(error, MemoryError) or "OutOfMemory" in name:
        return wire.OUT_OF_MEMORY
    if from_cuda and ("out of memory" in message or "ALLOC_FAILED" in message):
        return wire.OUT_OF_MEMORY
    return wire.POISONED if from_cuda else wire.BATCH_FAILED
