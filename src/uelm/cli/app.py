"""The table of commands, and how a run ends.

`main` hands the arguments to cyclopts, and turns each expected failure into one line on standard
error and an exit status. Two context managers see that a run ends cleanly: one reports a failed
write to standard output, and the other ends the process promptly on a signal.
"""

import _thread
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from inspect import cleandoc
from io import TextIOWrapper
from typing import TYPE_CHECKING, cast

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter, UnusedCliTokensError
from cyclopts.help import DefaultFormatter, HelpPanel

from uelm._version import __version__
from uelm.cli import console
from uelm.cli.evaluate import evaluate, report
from uelm.cli.fit import fit, update, warmup
from uelm.cli.forecast import forecast
from uelm.cli.impute import impute
from uelm.cli.inspect import inspect
from uelm.cli.predict import predict
from uelm.cli.reproduce import reproduce

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions

COMMANDS = {
    command.__name__: command
    for command in (
        inspect,
        fit,
        predict,
        update,
        evaluate,
        report,
        impute,
        forecast,
        reproduce,
        warmup,
    )
}
_EXAMPLES = """Examples:
  uelm inspect plant.csv
  uelm fit plant.csv --target yield -o plant.uelm
  uelm predict plant.uelm today.csv --interval 0.9
  uelm fit --help"""

# Exit statuses. As in a shell, that of a signal is 128 plus its number.
_FAILED = 1
_MISUSED = 2
_INTERRUPTED = 130  # SIGINT
_PIPE_CLOSED = 141  # SIGPIPE

_RETRY_DELAY = 0.1  # seconds, by which a callback that swallowed an interrupt has returned


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An ordinary mistake is one line, no traceback."""
    words = sys.argv[1:] if arguments is None else arguments
    console.use_terms(terms_of(words[0] if words else ""))
    try:
        with _checked_stdout(), console.plain_warnings():
            _app()(words, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(_usage_message(error), _MISUSED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as error:
        reason = error.strerror or str(error)
        return _fail(f"{error.filename}: {reason}" if error.filename else reason)
    except ValueError as error:
        return _fail(console.message_text(error))
    except MemoryError:
        return _fail("out of memory; try fewer columns or rows")
    return 0


def terms_of(running: str) -> console.Flags:
    """The terms for one command's messages, in which a flag that it lacks follows its command."""

    def command_for(flags: set[str]) -> str:
        if running not in COMMANDS or flags <= _flags_of(running):
            return ""
        return next((f"uelm {name}" for name in COMMANDS if flags <= _flags_of(name)), "")

    return console.Flags(command_for)


@cache
def _flags_of(command: str) -> frozenset[str]:
    arguments = _app()[command].assemble_argument_collection()
    return frozenset(name for argument in arguments for name in argument.names)


@contextmanager
def _checked_stdout() -> Iterator[None]:
    """Within the block, standard output writes all that it is given, or raises an OSError.

    Python's stream does neither reliably. Unbuffered, it drops the rest of a short write, and
    buffered, it fails once more as the interpreter exits. This one is buffered, and closed here.
    """
    stdout = sys.stdout
    if isinstance(stdout, TextIOWrapper):  # Its encoding may lack a letter of some name.
        stdout.reconfigure(errors="backslashreplace")
    if stdout is not sys.__stdout__ or not isinstance(stdout, TextIOWrapper):
        yield  # The caller has redirected it.
        return
    stdout.flush()
    stream = TextIOWrapper(
        os.fdopen(stdout.fileno(), "wb", closefd=False),
        encoding=stdout.encoding,
        errors=stdout.errors,
        line_buffering=stdout.line_buffering or stdout.write_through,
    )
    with stream, redirect_stdout(stream):
        yield


def _app() -> App:
    """Build the parser, with each command wrapped in `prompt_interrupts`."""
    app = App(
        name="uelm",
        help="Predict, impute and forecast from tables with missing values.",
        help_epilogue=_EXAMPLES,
        version=__version__,
        help_format="plaintext",
        help_formatter=_Rewrapping(),
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, function in enumerate(COMMANDS.values()):
        command = prompt_interrupts()(cast(Callable[..., None], function))
        text, examples = _split_off_examples(cleandoc(command.__doc__ or ""))
        command.__doc__ = _unwrapped(text)
        app.command(command, help_epilogue=examples, sort_key=order)
    return app


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """On Ctrl-C or SIGTERM, unwind the block and end the process, without waiting for kernels."""
    # Importing polars sets a handler under which a waiting thread never wakes; ours must follow it.
    import polars  # noqa: F401

    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        # The compiler's callbacks swallow exceptions. If one swallows this, interrupt again.
        again = threading.Timer(_RETRY_DELAY, _thread.interrupt_main, [number])
        sys.unraisablehook = lambda _: again.start()
        raise KeyboardInterrupt

    # Only the main thread has signals, and a background job is meant to ignore some.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        if received:
            console.note("interrupted")
            os._exit(128 + received[0])
        for number, handler in previous.items():
            signal.signal(number, handler)


def _split_off_examples(docstring: str) -> tuple[str, str]:
    """Split a command's docstring into the rest of its text and its examples.

    cyclopts hides a docstring's examples, so they are shown below the list of options instead.
    """
    found = re.search(r"Examples:(\n  .*)+", docstring)
    return (docstring.replace(found[0], ""), found[0]) if found else (docstring, "")


class _Rewrapping(DefaultFormatter):
    """Shows each flag's help without the line breaks of its docstring."""

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: HelpPanel) -> None:
        for entry in panel.entries:
            text = entry.description.primary_renderable
            text.plain = text.plain.replace("\n", " ")
        super().__call__(console, options, panel)


def _unwrapped(docstring: str) -> str:
    """Join the lines of each paragraph above the parameters, for the terminal to wrap anew."""
    text, heading, parameters = docstring.partition("\nParameters\n")
    return re.sub(r"(?<=\S)\n(?=\S)", " ", text) + heading + parameters


def _usage_message(error: CycloptsError) -> str:
    """The parser's complaint, in plainer words where it has a programmer's."""
    command = " ".join(["uelm", *(error.command_chain or ())])
    extra = error.unused_tokens
    text = " ".join(str(error).split())
    if isinstance(error, MissingArgumentError) and error.argument and not extra:
        text = f"{error.argument.name} is required."
    if isinstance(error, UnusedCliTokensError) and extra:
        text = f"Unexpected {extra[0]!r}. Quote a name with spaces; repeat a flag for each value."
    return f"{text} See {command} --help."


def _fail(message: str, status: int = _FAILED) -> int:
    console.note(f"error: {message}")
    return status
