"""How records declare their shapes, and which records share a dimension."""

from dataclasses import dataclass, replace
from typing import Annotated, get_args, get_type_hints

import numpy as np
import pytest

from uelm._shapes import Finite, Indices, Positive, Shape, check_record, declared_shapes
from uelm._typing import Floats, Ints
from uelm.storage.records import record_classes


@dataclass(frozen=True)
class Layer:
    weights: Annotated[Floats, Finite("inputs", "2 * neurons + 1")]
    sources: Annotated[Ints, Indices("neurons", into="inputs")]

    def dimensions(self):
        return {"neurons": self.sources.size}


@dataclass(frozen=True)
class Stack:
    scales: Annotated[Floats, Positive("inputs")]
    layers: dict[str, tuple[Layer, ...]]
    ends: Annotated[Floats | None, Shape(2, "inputs")] = None


NARROW = Layer(np.ones((3, 3)), np.array([2]))
WIDE = Layer(np.ones((3, 5)), np.array([0, 1]))
STACK = Stack(np.ones(3), {"hidden": (NARROW, WIDE)})


def test_records_side_by_side_have_their_own_sizes():
    check_record(STACK, {})
    check_record(replace(STACK, ends=np.full((2, 3), np.nan)), {})


@pytest.mark.parametrize(
    ("field", "array"),
    [
        ("weights", np.ones((2, 5))),
        ("weights", np.ones((3, 4))),
        ("weights", np.ones((3, 5, 1))),
        ("weights", np.full((3, 5), np.inf)),
        ("sources", np.array([0, 3])),
        ("sources", np.array([-1, 0])),
    ],
)
def test_an_inner_record_is_held_to_the_outer_sizes(field, array):
    stack = replace(STACK, layers={"hidden": (NARROW, replace(WIDE, **{field: array}))})
    with pytest.raises(ValueError, match=f"Layer.{field} does not fit"):
        check_record(stack, {})


@pytest.mark.parametrize(
    ("field", "array"),
    [("scales", np.zeros(3)), ("scales", np.full(3, np.nan)), ("ends", np.ones((2, 4)))],
)
def test_a_record_is_held_to_its_own_sizes_and_values(field, array):
    with pytest.raises(ValueError, match=f"Stack.{field} does not fit"):
        check_record(replace(STACK, **{field: array}), {})


def test_every_stored_array_declares_its_shape():
    undeclared = set()
    for record in record_classes().values():
        hints = get_type_hints(record)
        for name, shape in declared_shapes(record).items():
            hint = hints[name]
            options = get_args(hint) if type(None) in get_args(hint) else [hint]
            if shape is None and any(option in (Floats, Ints) for option in options):
                undeclared.add(f"{record.__name__}.{name}")
    assert undeclared == {"Feature.table"}  # whose shape depends on its kind and its column
