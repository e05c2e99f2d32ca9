"""serve(): runs pieces one after another, each in one call of the program's function."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from . import process, wire
from .batch import Batch, batch_of
from .errors import ItemError, answer_for, describe_in_full, ending_for, print_once, snooze_in
from .rows import answers_for


def serve(run: Callable[[Batch], Any], batch_size: int = 0) -> None:
    """Calls run(batch), plain or async, until the worker stops.

    It returns an output for each item, in order, or None if there is nothing to store. batch_size
    is how many items to ask for where neither the job nor --batch says.
    """
    if not callable(run):
        raise TypeError(f"serve() takes a function, not a {type(run).__name__}")
    if not hasattr(batch_size, "__index__") or not 0 <= batch_size <= wire.MAX_BATCH_ITEMS:
        raise ValueError(f"batch_size must be from 0 to 1,000,000, not {batch_size!r}")
    if process.is_importing_for_parent():
        return

    channel = process.open_channel()
    channel.send_hello(batch_size, 0)
    inbox = Inbox(channel)
    while (piece := inbox.next_piece()) is not None:
        answers, ending = run_piece(run, piece)
        if ending.holds_for_job:
            inbox.refuse_job(piece.job, ending)
        channel.send_tokens(piece)
        channel.send_answers(piece.id, range(len(answers)), answers)
        channel.send_end(piece.id, ending)

        # On a broken device, run nothing more: ignore all frames until this process is replaced.
        while ending.ends_process and channel.receive() is not None:
            pass


def run_piece(
    run: Callable[[Batch], Any], piece: wire.Piece
) -> tuple[Sequence[wire.Answer], wire.Ending]:
    """Calls run() for the piece, and returns its items' answers, in order, and how it ended."""
    try:
        result = run(batch_of(piece))
        answers = [] if process.is_forked_child else answers_for(piece, result)
    except BaseException as error:
        if process.is_forked_child:
            process.end_forked_child(error)
        if isinstance(error, (SystemExit, KeyboardInterrupt)):
            raise
        if snooze_in(error) is not None or (isinstance(error, ItemError) and piece.count == 1):
            return [answer_for(error)] * piece.count, wire.Ending(wire.OK)
        ending = ending_for(error)
        if ending.status in (wire.BATCH_FAILED, wire.POISONED):
            print_once(error)
            ending = ending._replace(message=describe_in_full(error))
        return [], ending
    if process.is_forked_child:
        process.end_forked_child()
    return answers, wire.Ending(wire.OK)


class Inbox:
    """The pieces that have been received and not begun."""

    def __init__(self, channel: wire.Channel) -> None:
        self.channel = channel
        self.pieces: deque[wire.Piece] = deque()
        self.endings: dict[int, wire.Ending] = {}  # of those that must not begin
        self.is_open = True

    def next_piece(self) -> wire.Piece | None:
        """Waits for a piece that has not been asked back. Returns None when the worker stops."""
        while True:
            self.receive_waiting()
            if not self.is_open:
                return None
            if not self.pieces:
                self.receive()
            elif (piece := self.pieces.popleft()).id in self.endings:
                self.channel.send_end(piece.id, self.endings.pop(piece.id))
            else:
                return piece

    def refuse_job(self, job: int, ending: wire.Ending) -> None:
        """Gives the same ending to the job's pieces that the supervisor had already sent."""
        self.receive_waiting()
        self.endings.update({piece.id: ending for piece in self.pieces if piece.job == job})

    def receive_waiting(self) -> None:
        """Reads the frames that have arrived."""
        while self.is_open and self.channel.is_readable():
            self.receive()

    def receive(self) -> None:
        """Waits for one frame. A BACK counts only for a piece that has not begun."""
        frame = self.channel.receive()
        if frame is None:
            self.is_open = False
        elif isinstance(frame, wire.Piece):
            self.pieces.append(frame)
        elif any(piece.id == frame.piece for piece in self.pieces):
            self.endings[frame.piece] = wire.Ending(wire.RETURNED)
