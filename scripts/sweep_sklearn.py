"""Fit each of scikit-learn's estimators, and compare each way to predict with its graph.

Every estimator that can be built without arguments is taken as it comes. `VARIANTS` adds others.
A graph also gets other numbers of rows, NaN, an infinity, a wrong width and no rows at all.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from ch2o.testing.comparison import plain, problems

import numpy as np
from sklearn import (
    base,
    calibration,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    model_selection,
    multiclass,
    multioutput,
    naive_bayes,
    neural_network,
    pipeline,
    preprocessing,
    random_projection,
    utils,
)
from torch_sweeps import compare, main, natively

METHODS = """
    predict predict_proba predict_log_proba decision_function score_samples transform
    inverse_transform
""".split()
_WIDTH = 4
Logistic, Ridge = linear_model.LogisticRegression, linear_model.Ridge
Scaler, PCA = preprocessing.StandardScaler, decomposition.PCA


def _voters() -> list[tuple[str, Any]]:
    return [("a", Logistic()), ("b", naive_bayes.GaussianNB())]


def _on_categories(encoder: Any) -> Any:
    return pipeline.make_pipeline(preprocessing.FunctionTransformer(np.floor), encoder, Logistic())


VARIANTS: dict[str, Callable[[], Any]] = {
    "bagging": lambda: ensemble.BaggingClassifier(Logistic(), 3),
    "boosting": lambda: ensemble.AdaBoostClassifier(Logistic(), n_estimators=3),
    "calibrated": lambda: calibration.CalibratedClassifierCV(Logistic(), cv=2),
    "chain": lambda: multioutput.ClassifierChain(Logistic()),
    "codes": lambda: multiclass.OutputCodeClassifier(Logistic()),
    "columns": lambda: compose.make_column_transformer((Scaler(), [0, 2]), remainder="passthrough"),
    "dense_bins": lambda: preprocessing.KBinsDiscretizer(3, encode="ordinal"),
    "diagonal_mixture": lambda: mixture.GaussianMixture(3, covariance_type="diag"),
    "from_model": lambda: feature_selection.SelectFromModel(Logistic()),
    "full_mixture": lambda: mixture.GaussianMixture(3),
    "function": lambda: pipeline.make_pipeline(
        preprocessing.FunctionTransformer(lambda x: np.log1p(x**2)), Scaler(), PCA(2), Logistic()
    ),
    "imputer": lambda: impute.SimpleImputer(strategy="median", add_indicator=True),
    "k_best": lambda: feature_selection.SelectKBest(k=2),
    "log_target": lambda: compose.TransformedTargetRegressor(
        Ridge(), func=np.log1p, inverse_func=np.expm1
    ),
    "multi_output": lambda: multioutput.MultiOutputRegressor(Ridge()),
    "one_vs_one": lambda: multiclass.OneVsOneClassifier(Logistic()),
    "one_vs_rest": lambda: multiclass.OneVsRestClassifier(Logistic()),
    "one_hot": lambda: _on_categories(preprocessing.OneHotEncoder(sparse_output=False)),
    "one_hot_or_zeros": lambda: _on_categories(
        preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    ),
    "ordinal": lambda: _on_categories(preprocessing.OrdinalEncoder()),
    "projection": lambda: random_projection.GaussianRandomProjection(2),
    "search": lambda: model_selection.GridSearchCV(Logistic(), {"C": [1, 2]}, cv=2),
    "shrunk_lda": lambda: discriminant_analysis.LinearDiscriminantAnalysis("eigen", "auto"),
    "soft_voting": lambda: ensemble.VotingClassifier(_voters(), voting="soft"),
    "spherical_mixture": lambda: mixture.GaussianMixture(3, covariance_type="spherical"),
    "stacking": lambda: ensemble.StackingClassifier(_voters(), cv=2),
    "tanh_mlp": lambda: neural_network.MLPClassifier((5, 4), "tanh", max_iter=20),
    "tied_mixture": lambda: mixture.GaussianMixture(3, covariance_type="tied"),
    "union": lambda: pipeline.make_union(Scaler(), PCA(2)),
    "voting": lambda: ensemble.VotingClassifier(_voters()),
    "whitening": lambda: PCA(2, whiten=True),
}


def fitted(make: Callable[[], Any], random: np.random.Generator) -> Any:
    estimator, x = make(), random.uniform(0.1, 3, (60, _WIDTH))
    y = x[:, :3].argmax(1) if not base.is_regressor(estimator) else x[:, 0] + x[:, 1] ** 2
    if not utils.get_tags(estimator).target_tags.single_output:
        y = np.stack([y, y[::-1]], 1)
        y = y if base.is_regressor(estimator) else y % 2
    return estimator.fit(x, y)


def predict(estimator: Any, method: str, x: np.ndarray) -> Any:
    return getattr(estimator, method)(estimator.transform(x) if "inverse" in method else x)


def is_repeatable(estimator: Any, method: str, x: np.ndarray) -> bool:
    """Whether the estimator has this method for this input, and it draws no random numbers."""
    try:
        return not problems(*(plain(predict(estimator, method, x)) for _ in range(2)), 0)
    except (AttributeError, TypeError, ValueError):
        return False


def check(make: Callable[[], Any]) -> str:
    """All its methods in one graph, and then a float32 example."""
    random = np.random.default_rng(0)
    np.random.seed(0)
    shapes = [(5, _WIDTH), (1, _WIDTH), (9, _WIDTH), (3, _WIDTH + 1), (3, 1), (0, _WIDTH)]
    inputs = [random.uniform(0.1, 2.9, shape) for shape in shapes]
    for odd in (np.nan, np.inf, -1.0):
        inputs.append(inputs[0].copy())
        inputs[-1][2, 1] = odd
    with natively():
        estimator = fitted(make, random)
        names = [name for name in METHODS if is_repeatable(estimator, name, inputs[0])]
        assert names, "it has no way to predict"

    def model(x: np.ndarray) -> dict[str, Any]:
        return {name: predict(estimator, name, x) for name in names}

    note = compare(model, [[x] for x in inputs])
    singles = [x.astype(np.float32) for x in inputs[:2]]
    if all(is_repeatable(estimator, name, singles[0]) for name in names):
        compare(model, [[x] for x in singles])
    return f"{' '.join(names)}: {note}"


if __name__ == "__main__":
    makers = dict(utils.all_estimators()) | VARIANTS
    checks = {name: functools.partial(check, make) for name, make in makers.items()}
    sys.exit(main(__doc__, checks, lambda: check(Logistic)))
