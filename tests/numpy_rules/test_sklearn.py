"""Fitted scikit-learn estimators. `scripts/sweep_sklearn.py` tries all of them."""

import ch2o_runtime

import numpy as np
import pytest
from sklearn import (
    compose,
    decomposition,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from support import assert_matches, floats, refusal

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(estimator, labels=np.array([3, 5, 8])):
    x = floats(30, 4, dtype=float)
    return estimator.fit(x, labels[x[:, :3].argmax(1)])


def calls(dtype=np.float64):
    """Other numbers of rows, a wrong width, no rows, NaN and an infinity."""
    inputs = [floats(*shape, dtype=dtype) for shape in [(5, 4), (1, 4), (3, 5), (3, 1), (0, 4)]]
    return [(x,) for x in (*inputs, *(inputs[0] + dtype([0, 0, n, 0]) for n in (np.nan, np.inf)))]


@pytest.mark.parametrize(
    "estimator, method",
    [
        (preprocessing.MinMaxScaler(), "transform"),
        (impute.SimpleImputer(), "transform"),
        (linear_model.PoissonRegressor(), "predict"),
        (naive_bayes.GaussianNB(), "predict_proba"),
        (neural_network.MLPClassifier(3, max_iter=2), "predict"),
        (mixture.GaussianMixture(2), "score_samples"),
        (compose.make_column_transformer((decomposition.PCA(1), [0, 2])), "transform"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_estimator(estimator, method):
    assert_matches(getattr(fitted(estimator), method), *calls())


def test_pipeline_with_a_function_leaves_its_input_alone_and_names_what_is_wrong():
    steps = preprocessing.StandardScaler(), preprocessing.FunctionTransformer(lambda x: x**3)
    model = fitted(pipeline.make_pipeline(*steps, linear_model.LogisticRegression()))
    compiled = ch2o_runtime.load(
        assert_matches(lambda x: (model.predict(x), x), *calls(np.float32))
    )
    with pytest.raises(ch2o_runtime.Error, match="ValueError: Input X contains NaN"):
        compiled(np.float32([[0, 1, np.nan, 2]]))
    with pytest.raises(ch2o_runtime.Error, match="must have size 4"):
        compiled(floats(2, 3))


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_one_hot_encoding(unknown):
    encoder = preprocessing.OneHotEncoder(sparse_output=False, handle_unknown=unknown)
    encoder.fit([[1, 7], [4, 7], [2, 9]])
    rows = [[[2, 7], [1, 9]], [[4, 9]], [[3, 7], [4, 0], [1, 7]]]
    assert_matches(encoder.transform, *((np.array(each),) for each in rows))


def test_without_a_copy_the_input_is_changed():
    scaler = fitted(preprocessing.StandardScaler(copy=False))

    def model(x):
        y = x + 1
        scaler.transform(y)
        return y

    assert_matches(model, *calls()[:2])


@pytest.mark.parametrize(
    "estimator",
    [tree.DecisionTreeClassifier(), svm.SVC(), neighbors.KNeighborsClassifier()],
    ids=str,
)
def test_a_compiled_core_is_refused(estimator):
    assert "skl2onnx" in refusal(fitted(estimator).predict, calls()[0])


def test_text_labels_and_workers_are_refused():
    model = fitted(linear_model.RidgeClassifier(), np.array(["a", "b", "c"]))
    assert "gives numbers" in refusal(model.predict, calls()[0])
    union = fitted(pipeline.make_union(decomposition.PCA(1)))
    assert "n_jobs=2" in refusal(union.set_params(n_jobs=2).transform, calls()[0])


def test_a_refusal_in_the_users_own_function_keeps_its_way_out():
    step = fitted(preprocessing.FunctionTransformer(lambda x: np.linalg.eigvals(x.T @ x)))
    message = refusal(step.transform, calls()[0])
    assert message.startswith("test_sklearn.py") and "skl2onnx" not in message


def test_an_estimator_that_is_not_fitted_is_a_mistake():
    assert "NotFittedError" in refusal(linear_model.Ridge().predict, calls()[0])
