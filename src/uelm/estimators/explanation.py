"""Shapley values with the names of their columns, which shap can plot."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from uelm.censoring import at_limits
from uelm.columns.table import Table, labels
from uelm.model.model import Model
from uelm.uncertainty.shapley import Contributions


class Explanation(Contributions):
    """``base_values + values.sum(axis=1)`` is the prediction. It unpacks into those two arrays."""

    feature_names: Sequence[str] = ()
    _labels: dict[str, Any] | None = None  # for shap's plots

    def of(self, model: Model, table: Table | None = None) -> Self:
        """With a model's names, and the cells that were explained."""
        self.feature_names = [column.name for column in model.schema.columns]
        self._labels = {"output_names": labels(model.target.classes) or None}
        if table is not None:
            cells = at_limits(model.schema.read(table))
            shown = cells.astype(object)
            for j in np.flatnonzero(~model.schema.numbers):
                shown[:, j] = [text or np.nan for text in labels(table.columns[j])]
            self._labels |= {"data": cells, "display_data": shown}
        return self

    def to_shap(self) -> Any:
        """A ``shap.Explanation``, for the extra ``shap``. Pick a class with ``[..., k]``."""
        import shap

        values, bases = map(np.asarray, self)
        names = list(self.feature_names) or None
        return shap.Explanation(values, bases, feature_names=names, **self._labels or {})
