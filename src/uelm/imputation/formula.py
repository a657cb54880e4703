"""Read the formula of an analysis, and evaluate its terms on cells.

formulaic expands the formula into terms, each a product of factors. A factor is an expression in
Python's syntax, which is rewritten to name column j as ``xj`` and each label by its code. It is
never run as code, since a model file holds it: `evaluate` knows only arithmetic, comparisons and a
few functions.

A term gets a coefficient for every combination of its labels. That spans the same predictions as
any coding of contrasts does, and only the predictions matter here.
"""

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints
from uelm.columns.names import resolve_column
from uelm.columns.schema import Schema
from uelm.messages import InputError, first_line, listed, quoted

Columns = Sequence[Floats] | Floats  # each column's values, in shapes that broadcast together

_COLUMN = re.compile(r"\bx([0-9]+)\b")  # in a rewritten expression
_MOST_COEFFICIENTS = 1000  # of one term
_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[type, Callable[[Floats, Floats], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def evaluate(node: ast.expr, columns: Columns) -> Floats:
    """The values of a rewritten expression. Raises ValueError for syntax that it does not know."""
    match node:
        case ast.Name(name):
            return np.asarray(columns[int(name[1:])])
        case ast.Constant(int() | float() as number):
            return np.asarray(number, float)
        case ast.UnaryOp(ast.USub(), operand):
            return -evaluate(operand, columns)
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](evaluate(argument, columns))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            operands = evaluate(left, columns), evaluate(right, columns)
            return np.asarray(_OPERATORS[type(op)](*operands), float)
    raise ValueError("an expression of the analysis is not supported")


@dataclass(frozen=True)
class Factor:
    """An expression, whose values are numbers or else labels."""

    expression: str
    levels: Annotated[Floats, Finite("factor_levels")]  # the labels, rising; empty for numbers

    @cached_property
    def _tree(self) -> ast.expr:
        return ast.parse(self.expression, mode="eval").body

    @cached_property
    def columns(self) -> set[int]:
        """The positions of the columns that it reads."""
        return {int(j) for j in _COLUMN.findall(self.expression)}

    def substituted(self, texts: Mapping[int, str]) -> "Factor":
        """The factor with each column replaced by an expression: another column, or a number."""
        return Factor(_COLUMN.sub(lambda name: texts[int(name[1])], self.expression), self.levels)

    def __call__(self, columns: Columns) -> Floats:
        with np.errstate(all="ignore"):
            return evaluate(self._tree, columns)

    def validate(self, sizes: Sizes) -> None:
        try:
            self(np.ones((sizes["columns"], 1)))
        except (IndexError, SyntaxError, ValueError, ArithmeticError, RecursionError):
            require(False, "a term of the analysis")


@dataclass(frozen=True)
class Term:
    """A product of factors."""

    factors: tuple[Factor, ...]

    @cached_property
    def columns(self) -> set[int]:
        return {j for factor in self.factors for j in factor.columns}

    @property
    def width(self) -> int:
        """The number of its coefficients. Each factor of labels has a spare one, for any other."""
        return math.prod(len(factor.levels) + 1 for factor in self.factors)

    def __call__(self, columns: Columns) -> tuple[Ints, Floats]:
        """Which of its coefficients each row takes, and the number that this is multiplied by."""
        index: Any = 0
        product: Any = 1.0
        for factor in self.factors:
            values = factor(columns)
            n_levels = len(factor.levels)
            if n_levels:
                places = np.searchsorted(factor.levels, values).clip(max=n_levels - 1)
                places = np.where(factor.levels[places] == values, places, n_levels)
                index = index * (n_levels + 1) + places
            else:
                product = product * values
        return index, product

    def design(self, cells: Floats) -> Floats:
        """Its columns of the design matrix, of shape (rows, width)."""
        index, product = self(cells.T)
        matrix = np.zeros((len(cells), self.width))
        matrix[np.arange(len(cells)), index] = product
        return matrix


def column_factor(j: int, levels: Floats | None = None) -> Factor:
    """Column j as it stands: numbers, or labels with these codes."""
    return Factor(f"x{j}", np.empty(0) if levels is None else levels)


def parse_formula(text: str, schema: Schema, cells: Floats) -> tuple[list[Factor], list[Term]]:
    """The outcome, as one factor or as a time and an event, and the terms but the intercept."""
    from formulaic import Formula, SimpleFormula  # they import pandas, which is slow
    from formulaic.errors import FormulaicError

    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        raise _refusal(f"cannot be read: {first_line(error).rstrip('.')}") from None
    sides = [getattr(formula, side, None) for side in ("lhs", "rhs")]
    left, right = (list(side) if isinstance(side, SimpleFormula) else [] for side in sides)
    if len(left) != 1 or len(left[0].factors) != 1 or not right:
        raise _refusal(f"needs one outcome and its terms, as in 'y ~ a * b'; got {quoted(text)}")

    reader = _Reader(schema, cells)
    outcome = reader.outcome(left[0].factors[0])
    outcome_columns = {j for factor in outcome for j in factor.columns}
    terms = []
    for written in right:
        factors = [factor for factor in written.factors if factor.eval_method.value != "literal"]
        term = Term(tuple(map(reader.factor, factors)))
        if term.width > _MOST_COEFFICIENTS:
            raise _refusal(f"has too many levels in {quoted(str(written))}")
        if term.columns & outcome_columns:
            raise _refusal(f"has its outcome in the term {quoted(str(written))}")
        if factors:
            terms.append(term)
    return outcome, terms


def _refusal(problem: str, remedy: str = "") -> InputError:
    return InputError(problem, remedy, option="analysis")


@dataclass(frozen=True)
class _Reader:
    """Turns formulaic's factors into ours, for one table."""

    schema: Schema
    cells: Floats

    def outcome(self, written: Any) -> list[Factor]:
        tree = self._parse(written)
        match tree:
            case ast.Call(ast.Name("Surv"), [time, event], []):
                return [self._numbers(time, written.expr), self._numbers(event, written.expr)]
        j = self._column(tree)
        if j is not None and self._n_levels(j) == 2:
            return [column_factor(j)]
        return [self._numbers(tree, written.expr)]

    def factor(self, written: Any) -> Factor:
        tree = self._parse(written)
        match tree:
            case ast.Call(ast.Name("C"), [inner, *_]):  # the contrasts change no prediction
                is_labels = True
                tree = inner
            case _:
                is_labels = False
        j = self._column(tree)
        if j is not None and self._n_levels(j):
            return column_factor(j, np.arange(self._n_levels(j), dtype=float))
        factor = self._numbers(tree, written.expr)
        return Factor(factor.expression, np.unique(self._seen(factor))) if is_labels else factor

    def _parse(self, written: Any) -> ast.expr:
        if written.eval_method.value == "lookup":
            return ast.Name(written.expr)
        text = re.sub("`([^`]*)`", lambda name: f"Q({name[1]!r})", written.expr)
        return ast.parse(text, mode="eval").body

    def _numbers(self, tree: ast.expr, written: str) -> Factor:
        """The factor of an expression, which must be finite wherever its columns are seen."""
        factor = Factor(ast.unparse(self._rewritten(tree)), np.empty(0))
        try:
            values = self._seen(factor)
        except ValueError:
            remedy = f"use arithmetic with ** for powers, comparisons, C, {', '.join(_FUNCTIONS)}"
            raise _refusal(f"does not support {quoted(written)}", remedy) from None
        if not np.isfinite(values).all():
            raise _refusal(f"has {quoted(written)}, which is not finite in every row")
        return factor

    def _seen(self, factor: Factor) -> Floats:
        """The factor's values in the rows that have all of its columns."""
        is_seen = ~np.isnan(self.cells[:, list(factor.columns)]).any(axis=1)
        return factor(self.cells[is_seen].T)

    def _rewritten(self, node: ast.expr) -> ast.expr:
        """The expression with columns by position, and labels by code."""
        j = self._column(node)
        if j is not None:
            if self._n_levels(j):
                name = quoted(self.schema.columns[j].name)
                remedy = "compare it with one, as in I(status == 'dead')"
                raise _refusal(f"needs numbers where {name} has labels", remedy)
            return ast.Name(f"x{j}")
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(label)]):
                j = self._column(left)
                if j is not None and self._n_levels(j):
                    code = ast.Constant(self._code(j, str(label)))
                    return ast.Compare(ast.Name(f"x{j}"), [op], [code])
        match node:
            case ast.Compare(left, ops, others):
                return ast.Compare(self._rewritten(left), ops, list(map(self._rewritten, others)))
            case ast.BinOp(left, operator, right):
                return ast.BinOp(self._rewritten(left), operator, self._rewritten(right))
            case ast.UnaryOp(sign, operand):
                return ast.UnaryOp(sign, self._rewritten(operand))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [argument], []):
                return ast.Call(ast.Name(name), [self._rewritten(argument)], [])
        return node

    def _column(self, node: ast.expr) -> int | None:
        """The position of the column that the node names, or None if it is no name."""
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str() as name)]):
                names = [column.name for column in self.schema.columns]
                j = names.index(resolve_column(name, names, "analysis"))
                column = self.schema.columns[j]
                if column.period or not column.is_used:
                    reason = "is cyclic" if column.period else "is empty, an id or free text"
                    raise _refusal(f"cannot use {quoted(name)}, which {reason}")
                return j
        return None

    def _n_levels(self, j: int) -> int:
        return len(self.schema.columns[j].levels)

    def _code(self, j: int, label: str) -> int:
        column = self.schema.columns[j]
        if column.codes[label] < 0:
            problem = f"names the label {quoted(label)}, which {quoted(column.name)} lacks"
            raise _refusal(f"{problem}; it has {listed(column.levels)}")
        return int(column.codes[label])
