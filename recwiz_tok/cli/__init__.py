"""The `recwiz-tok` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from threading import current_thread, main_thread
from typing import NoReturn

from recwiz_tok.errors import RecwizError
from recwiz_tok.files.display import printable

COMMANDS = {
    "prepare": "turn dialogue files into training tensors",
    "stats": "count and audit dialogue files",
    "link": "find catalogue entities in plain dialogues",
    "inspect": "show the tokens that a model will see",
    "score": "score a model's answers against their targets",
    "vocab": "train, convert and edit vocabularies",
    "update": "load a new catalogue into a saved tokenizer",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    # A caller's own handler, or a shell's wish to ignore Ctrl-C, stays.
    takes_over = signal.getsignal(signal.SIGINT) is signal.default_int_handler and current_thread() is main_thread()
    try:
        if takes_over:
            signal.signal(signal.SIGINT, _interrupt_once)
        return _run(sys.argv[1:] if argv is None else list(argv))
    except KeyboardInterrupt:
        return 130
    finally:
        if takes_over and signal.getsignal(signal.SIGINT) is _interrupt_once:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _interrupt_once(*_: object) -> NoReturn:
    """A second Ctrl-C ends the process at once. Raised while the first is cleaned up, it would print a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _run(argv: list[str]) -> int:
    # transformers would otherwise advise installing torch, which no command needs.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    parser = _Parser(prog="recwiz-tok", description="Recommendation dialogues to model-ready tensors.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        # Only the chosen command is imported, which keeps start-up short.
        if argv[:1] == [name]:
            module = import_module(f"recwiz_tok.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"recwiz-tok: {printable(str(message))}", file=sys.stderr)
            module.run(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RecwizError, OSError) as error:
        print(f"recwiz-tok: {printable(str(error))}", file=sys.stderr)
        return 1
    return 0
