"""The table of commands, and how a run ends."""

import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from inspect import cleandoc
from io import TextIOWrapper

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter, UnusedCliTokensError

from uelm._version import __version__
from uelm.cli import console
from uelm.cli.interrupts import prompt_interrupts

COMMANDS = ("inspect", "fit", "predict", "evaluate", "report", "impute", "reproduce")
_EXAMPLES = """Examples:
  uelm inspect plant.csv
  uelm fit plant.csv --target yield -o plant.uelm
  uelm predict plant.uelm today.csv --interval 0.9
  uelm fit --help"""
_FAILED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An ordinary mistake is one line, no traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # Its encoding may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with console.plain_warnings():
            _app()(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(_misuse(error), _MISUSED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python would flush the closed pipe once more as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        why = error.strerror or str(error)
        return _fail(f"{error.filename}: {why}" if error.filename else why)
    except ValueError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory; try fewer columns, or --preset fast")
    return 0


def _app() -> App:
    app = App(
        name="uelm",
        help="Predict from tables with missing values.",
        help_epilogue=_EXAMPLES,
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, name in enumerate(COMMANDS):
        command = prompt_interrupts()(getattr(import_module(f"uelm.cli.{name}"), name))
        command.__doc__, examples = _cut_examples(cleandoc(command.__doc__ or ""))
        app.command(command, help_epilogue=examples, sort_key=order)
    return app


def _cut_examples(docstring: str) -> tuple[str, str]:
    """cyclopts hides a docstring's examples, so they go below the list of options."""
    found = re.search(r"Examples:(\n  .*)+", docstring)
    return (docstring.replace(found[0], ""), found[0]) if found else (docstring, "")


def _misuse(error: CycloptsError) -> str:
    """The parser's complaint, in plainer words where it has a programmer's."""
    command, extra = " ".join(["uelm", *(error.command_chain or ())]), error.unused_tokens
    text = " ".join(str(error).split())
    if isinstance(error, MissingArgumentError) and error.argument and not extra:
        text = f"{error.argument.name} is required."
    if isinstance(error, UnusedCliTokensError) and extra:
        text = f"Unexpected {extra[0]!r}. Quote a name with spaces; repeat a flag for each value."
    return f"{text} See {command} --help."


def _fail(message: str, status: int = _FAILED) -> int:
    console.note(f"error: {message}")
    return status
