"""What a saved model knows of its columns, for the formats whose cells have two readings.

A code of Stata or SPSS is a number or a label, and a workbook's 80% is 80 or 0.8.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from uelm.columns.kinds import Kind
from uelm.columns.names import match_names


@dataclass(frozen=True)
class TrainedColumn:
    """One input or target, as it was in training."""

    name: str
    kind: Kind
    levels: Sequence[str]  # a category's labels
    holds_fractions: bool  # 80% would have been 0.8, and not 80


@dataclass(frozen=True)
class Training:
    """The columns of the table that a model was trained on."""

    inputs: Sequence[TrainedColumn]
    targets: Sequence[TrainedColumn] = ()
    has_names: bool = True  # if not, a file has the inputs in their order

    def find(self, header: Sequence[str]) -> dict[int, TrainedColumn]:
        """The trained column at each position of a file's header that has one."""
        names = [name or f"column_{position + 1}" for position, name in enumerate(header)]
        named = [*self.inputs, *self.targets] if self.has_names else self.targets
        by_name = {column.name: column for column in named}
        matches = match_names(by_name, names)
        found = {names.index(spelling): by_name[name] for name, spelling in matches.items()}
        if self.has_names:
            return found
        positions = [position for position in range(len(names)) if position not in found]
        if len(positions) > len(self.inputs) and any(header):  # Row names are no input.
            positions = [position for position in positions if header[position]]
        return found | dict(zip(positions, self.inputs, strict=False))
