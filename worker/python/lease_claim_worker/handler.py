"""Turns each return or exception of serve_each()'s handler into an answer, or a piece's end."""

from __future__ import annotations

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from . import process, wire
from .batch import Item
from .board import RETURNED, Board, OpenPiece
from .errors import JobError, answer_for, ending_for, print_once


class Handler:
    """The program's function for serve_each(), and the board that its results go to."""

    def __init__(self, handle: Callable[[Item], Any], board: Board) -> None:
        self.handle = handle
        self.board = board
        self.never_returns = never_returns(handle)

    def note_output(self, open_piece: OpenPiece, place: int, output: Any) -> bool:
        """Answers the item with what the handler returned, and returns whether frames went out.

        The output is encoded before the slot goes on, since the next call may change it.
        """
        if process.is_forked_child:
            process.end_forked_child()
        job = open_piece.outputs
        if output is None and not (self.never_returns and job.is_read):
            return self.board.answer_item(open_piece, place, wire.NULL_ANSWER)
        if isinstance(output, BaseException):
            return self.note_error(open_piece, place, output)
        try:
            if output is None:
                raise JobError("the handler has no return, and the job's sink reads output")
            answer = job.answer(output, open_piece.piece, place)
            job.check_kinds()
        except BaseException as error:
            return self.note_error(open_piece, place, error)
        return self.board.answer_item(open_piece, place, answer)

    def note_error(self, open_piece: OpenPiece, place: int, error: BaseException) -> bool:
        """Fails or snoozes the item, or stops its piece if the error is not the item's.

        Returns whether frames went out.
        """
        if process.is_forked_child:
            process.end_forked_child(error)
        if open_piece.is_abandoned or self.board.is_closed:
            self.board.stop_item(open_piece, RETURNED)
            return True
        ending = ending_for(error)
        if ending.status in (wire.BATCH_FAILED, wire.POISONED):
            print_once(error)
        if ending.status == wire.BATCH_FAILED:
            return self.board.answer_item(open_piece, place, answer_for(error))
        self.board.stop_item(open_piece, ending)
        return True


def function_of(handle: Any) -> Any:
    """Returns the function that a partial or a callable object runs."""
    while isinstance(handle, functools.partial):
        handle = handle.func
    return handle if inspect.isroutine(handle) else type(handle).__call__


def is_async(handle: Any) -> bool:
    function = function_of(handle)
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def never_returns(handle: Any) -> bool:
    """Returns whether the handler's source has no return with a value.

    That tells a forgotten return from a None that is meant as NULL.
    """
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function_of(handle)))).body[0]
    except (OSError, TypeError, SyntaxError, IndexError):
        return False
    is_function = isinstance(definition, (ast.FunctionDef, ast.AsyncFunctionDef))
    return is_function and not returns_value(definition)


def returns_value(node: ast.AST) -> bool:
    """Returns whether the node has a return with a value, outside any function that it defines."""
    if isinstance(node, ast.Return):
        return node.value is not None
    return any(
        returns_value(child)
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef))
    )
