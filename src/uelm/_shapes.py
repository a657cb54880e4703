"""How a record declares the shapes of its arrays, and the walk that checks a model against them.

The kernels test no bounds, so a model is checked whenever it is saved or loaded. A record, which is
a dataclass or a named tuple, annotates each array with a `Shape` or one of its subclasses::

    weights: Annotated[Floats, Finite("inputs", "neurons")]
    biases: Annotated[Floats, Finite("neurons")]

A dimension is a number, a name, or a sum of products of those, such as ``"2 * filters + 1"``. A
name that is not known yet takes its size from the first array that has it. A size then holds in
that record and in the records within it, but not in those beside it: above, "inputs" comes from
the enclosing network, and each block has its own number of "neurons".

A record may also have either of two methods:

- ``dimensions()`` returns sizes by name, such as those that its parts must agree on. They replace
  any outer sizes of the same names. It runs first, on fields that are not checked yet.
- ``validate(sizes)`` calls `require` for whatever shapes cannot say. It runs last, once the
  record's arrays and the records within it have passed.
"""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

Sizes = dict[str, int]  # of dimensions, by name


class Shape:
    """An array of these dimensions, with any values. With no dimensions, it is one number."""

    def __init__(self, *dimensions: str | int) -> None:
        self.dimensions = dimensions

    def fits(self, value: Any, sizes: Sizes) -> bool:
        """Whether the value is such an array. Names that ``sizes`` lacks are added to it."""
        array = np.asarray(value)
        if array.ndim != len(self.dimensions):
            return False
        for dimension, size in zip(self.dimensions, array.shape, strict=True):
            if isinstance(dimension, str) and dimension.isidentifier():
                sizes.setdefault(dimension, size)
            if size != _size_of(dimension, sizes):
                return False
        return self._allows(array, sizes)

    def _allows(self, array: NDArray[Any], sizes: Sizes) -> bool:
        return True


class Finite(Shape):
    """An array with no NaN and no infinity."""

    def _allows(self, array: NDArray[Any], sizes: Sizes) -> bool:
        return bool(np.isfinite(array).all())


class Positive(Shape):
    """An array of finite numbers above zero."""

    def _allows(self, array: NDArray[Any], sizes: Sizes) -> bool:
        return bool(((array > 0) & (array < np.inf)).all())


class Indices(Shape):
    """An array of positions along the dimension ``into``, none of which is below ``least``."""

    def __init__(self, *dimensions: str | int, into: str, least: int = 0) -> None:
        super().__init__(*dimensions)
        self.into = into
        self.least = least

    def _allows(self, array: NDArray[Any], sizes: Sizes) -> bool:
        return within(array, self.least, _size_of(self.into, sizes))


def check_record(record: Any, outer: Sizes) -> None:
    """Raise a ValueError that names the first part of the record that does not fit the rest.

    ``outer`` holds the sizes that the enclosing records have set. A field that is None passes.
    """
    sizes = dict(outer)
    if hasattr(record, "dimensions"):
        sizes |= record.dimensions()
    inner: list[Any] = []
    for name, shape in declared_shapes(record.__class__).items():
        value = getattr(record, name)
        if shape is None:
            inner.extend(_records_in(value))
        elif value is not None:
            require(shape.fits(value, sizes), f"{type(record).__name__}.{name}")
    for part in inner:
        check_record(part, sizes)
    if hasattr(record, "validate"):
        record.validate(sizes)


def require(holds: object, part: str) -> None:
    """Refuse the named ``part`` of a model unless the condition ``holds``."""
    if not holds:
        raise ValueError(f"{part} does not fit the rest of the model")


def within(indices: Any, least: int, limits: Any) -> bool:
    """Whether ``least <= indices < limits`` everywhere."""
    array = np.asarray(indices)
    return bool(((array >= least) & (array < limits)).all())


def field_names(record: Any) -> list[str]:
    """List the fields of a dataclass or a named tuple. Anything else has none."""
    if is_dataclass(record):
        return [field.name for field in fields(record)]
    return list(getattr(record, "_fields", ()))


@cache
def declared_shapes(kind: Any) -> dict[str, Shape | None]:
    """Each field of a class of records, with its `Shape` if it has one. Other classes have none."""
    names = field_names(kind)
    hints = get_type_hints(kind, include_extras=True) if names else {}
    return {name: getattr(hints[name], "__metadata__", [None])[0] for name in names}


def _records_in(value: Any) -> Iterator[Any]:
    """Yield the value if it is a record, or else the records in its tuples and dictionaries."""
    if declared_shapes(value.__class__):
        yield value
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, str):  # a column may have very many labels
                yield from _records_in(item)


def _size_of(dimension: str | int, sizes: Sizes) -> int:
    total = 0
    for term in str(dimension).split(" + "):
        total += math.prod(int(f) if f.isdigit() else sizes[f] for f in term.split(" * "))
    return total
