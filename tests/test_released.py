"""Every name, argument and flag of the last release is still there, with its default.

`released.json` lists them. It only ever grows.
"""

import inspect
import json
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uelm
from tests.tables import sensors
from uelm.cli import main

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def arguments_of(name):
    found = inspect.signature(attrgetter(name)(uelm)).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in found
        if p.name != "self"
    ]


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_still_binds(name):
    released, now = RELEASED["calls"][name], arguments_of(name)
    # An argument that was required may have gained a default, which breaks no call.
    required = [argument[0] for argument in released if argument[2] is None]
    now = [[each, kind, None if each in required else default] for each, kind, default in now]
    positional = [argument for argument in released if "POSITIONAL" in argument[1]]
    assert now[: len(positional)] == positional
    assert [argument for argument in released if argument not in now] == []
    assert [new for new in now if new not in released and new[2] is None] == []


@pytest.mark.parametrize("name", RELEASED["attributes"])
def test_a_fitted_estimator_has_its_released_attributes(name):
    X, y = sensors(np.random.default_rng(0), 60)
    fitted = getattr(uelm, name)().fit(pl.DataFrame(X), y > 0)
    assert name in uelm.__all__
    assert [
        attribute for attribute in RELEASED["attributes"][name] if not hasattr(fitted, attribute)
    ] == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_has_its_released_flags(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert main([command, "--help"]) == 0
    lines = re.findall(r"^\S [ *]*((?:--?[a-z-]+ +)+)", capsys.readouterr().out, re.MULTILINE)
    assert set(RELEASED["flags"][command]) <= set(" ".join(lines).split())
