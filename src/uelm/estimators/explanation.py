"""Shapley values with the names of their columns, which shap can plot."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from uelm.columns.table import Table, labels
from uelm.model.model import Model
from uelm.uncertainty.shapley import Contributions


class Explanation(Contributions):
    """What `explain` returns. It unpacks into ``values`` and ``base_values``.

    Attributes
    ----------
    values : array of shape (n_rows, n_columns)
        Each cell's contribution, with a last axis for several targets or for classes.
    base_values : array of shape (n_rows,)
        The prediction before anything is known of a row, which is the same for all rows.
        ``base_values + values.sum(axis=1)`` is the prediction.
    feature_names : list of str
        The columns' names, and then those of any levels of a pandas index that the model reads.
    """

    feature_names: Sequence[str] = ()
    _labels: dict[str, Any] | None = None  # for shap's plots

    def of(self, model: Model, table: Table | None = None) -> Self:
        """With a model's names, and the cells that were explained."""
        self.feature_names = [column.name for column in model.schema.columns]
        self._labels = {"output_names": labels(model.target.classes) or None}
        if table is not None:
            cells = model.schema.read(table)
            shown = cells.values.astype(object)
            shown[cells.missing] = "missing"
            shown[cells.censored] = cells.limit_texts()
            for j in np.flatnonzero(~model.schema.numbers):
                shown[:, j] = [text or "missing" for text in labels(table.columns[j])]
            self._labels |= {"data": cells.at_limits(), "display_data": shown}
        return self

    def to_shap(self) -> Any:
        """Convert to a ``shap.Explanation``, for shap's plots. It needs the extra ``shap``.

        Returns
        -------
        shap.Explanation
            For a classifier, pick one class with ``[..., k]``.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import UELMRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(500, 2))
        >>> y = 3 * X[:, 0] + rng.normal(size=500)
        >>> model = UELMRegressor("fast", random_state=0).fit(X, y)
        >>> model.explain(X[:3]).to_shap().shape
        (3, 2)
        """
        import shap

        values, bases = map(np.asarray, self)
        names = list(self.feature_names) or None
        return shap.Explanation(values, bases, feature_names=names, **self._labels or {})
