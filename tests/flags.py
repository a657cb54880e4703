"""Finding the flags that a text names, and that its command would refuse."""

import re
from functools import cache

from uelm.cli.app import COMMANDS, _app

# A flag, with the command that it is said to belong to, as in "uelm fit --time COLUMN --history".
_NAMED_FLAG = re.compile(
    r"(?:uelm (?P<command>[a-z]+) (?:--[a-z-]+ (?:[A-Z]+ |or ))?)?"
    r"(?<![\w-])(?P<flag>--[a-z][a-z-]*|-o\b)"
)


@cache
def flags_of(command):
    arguments = _app()[command].assemble_argument_collection()
    return {"--help", *(name for argument in arguments for name in argument.names)}


def unknown_flags(text, command):
    """The flags in a text of ``command`` that neither it, nor a command named with them, takes."""
    unknown = []
    for found in _NAMED_FLAG.finditer(text):
        owner = found["command"] if found["command"] in COMMANDS else command
        unknown += [
            flag
            for flag in re.findall(r"(?<![\w-])-[a-z-]+", found[0])
            if flag not in flags_of(owner)
        ]
    return unknown
