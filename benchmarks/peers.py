"""The models that uelm is compared with, each with its own defaults and handling of categories."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

NUMBERS = make_column_selector(dtype_include="number")
CATEGORIES = make_column_selector(dtype_include="category")
MANY_CATEGORIES = 30  # columns; with several classes, CatBoost's defaults then take many minutes
MOST_LABELS = 255


def lightgbm(X: pd.DataFrame, classify: bool) -> Any:
    return (LGBMClassifier if classify else LGBMRegressor)(verbose=-1, random_state=0)


def hist_gradient_boosting(X: pd.DataFrame, classify: bool) -> Any:
    """Make scikit-learn's boosted trees, pooling the rarest labels of a column with too many."""
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    if not any(X[name].nunique() > MOST_LABELS for name in CATEGORIES(X)):
        return kind(random_state=0)
    codes = OrdinalEncoder(
        max_categories=MOST_LABELS - 1, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    encode = make_column_transformer((codes, CATEGORIES), remainder="passthrough")
    first = list(range(len(CATEGORIES(X))))
    return make_pipeline(encode, kind(categorical_features=first, random_state=0))


def catboost(X: pd.DataFrame, classify: bool) -> Any:
    kind = CatBoostClassifier if classify else CatBoostRegressor
    model = kind(
        cat_features=tuple(CATEGORIES(X)), verbose=0, random_seed=0, allow_writing_files=False
    )
    if classify and len(CATEGORIES(X)) > MANY_CATEGORIES:
        model.set_params(one_hot_max_size=20)
    return make_pipeline(FunctionTransformer(_name_missing_categories), model)


def imputer_catboost(X: pd.DataFrame, classify: bool) -> Any:
    fill = make_column_transformer(
        (_imputer(), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    )
    return make_pipeline(fill.set_output(transform="pandas"), catboost(X, classify))


def imputer_linear(X: pd.DataFrame, classify: bool) -> Any:
    encode = make_column_transformer(
        (_imputer(), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), CATEGORIES),
    )
    if classify:
        return make_pipeline(encode, LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000))
    return make_pipeline(encode, RidgeCV(np.logspace(-6, 4, 21)))


def _imputer() -> Any:
    return make_pipeline(StandardScaler(), IterativeImputer(random_state=0))


def _name_missing_categories(X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost takes no missing category, and its manual advises a label for it."""
    return X.assign(**{name: X[name].astype(object).fillna("(missing)") for name in CATEGORIES(X)})


PEERS: dict[str, Callable[[pd.DataFrame, bool], Any]] = {
    "CatBoost": catboost,
    "LightGBM": lightgbm,
    "HistGradientBoosting": hist_gradient_boosting,
    "Imputer + CatBoost": imputer_catboost,
    "Imputer + linear": imputer_linear,
}
