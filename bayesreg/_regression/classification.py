"""The base class of the classifiers: class labels, and their probabilities."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.base import ClassifierMixin

from bayesreg._analysis.predictive import Predictive
from bayesreg._inputs import vectors
from bayesreg._inputs.errors import RowError
from bayesreg._inputs.table import Table
from bayesreg._regression import log_probabilities
from bayesreg._regression.data import RowInputs
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.estimator import RegressionEstimator


class ClassifierRegression(ClassifierMixin, RegressionEstimator):
    classes_: ndarray
    _is_discrete = True

    predict_log_proba = dispatch_dask(log_probabilities.predict_log_proba)

    def _read_labels(self, y: Any, table: Table) -> ndarray:
        labels = vectors.read_labels(y, "`y`", table.n_rows, table.index)
        if labels.dtype.kind == "f":
            hint = "Unknown label type: continuous. Use a regressor, or give counts and `trials`."
            vectors.check_values(labels == np.round(labels), labels, "`y`", "a class label", hint)
        return labels

    def _fit_classes(self, labels: ndarray) -> ndarray:
        """Set ``classes_`` and the family, and return each label's index in ``classes_``."""
        self.classes_, codes = vectors.encode_labels(labels, "`y`")
        if self.classes_.dtype == object and not isinstance(self.classes_[0], str):
            self.classes_ = np.array(self.classes_.tolist())  # scorers can't read such objects
        if len(self.classes_) < 2:
            raise ValueError(
                f"`y` has only one class, {self.classes_.tolist()[0]!r}. Give rows of another "
                "class too, or give counts of successes with `trials`."
            )
        self._family_ = self._build_family()
        return codes.astype(float)

    def _fit_outcome(self, y: Any, table: Table, inputs: RowInputs) -> ndarray:
        return self._fit_classes(self._read_labels(y, table))

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        labels = vectors.read_labels(y, "`y`", rows.n_rows, rows.index)
        codes = vectors.find_label_indices(labels, self.classes_, "`y`")
        if (codes < 0).any():
            row = int(codes.argmin())
            prefix = f"`y` has {labels[row : row + 1].tolist()[0]!r} in row "
            suffix = f", which is not among the classes {self.classes_.tolist()}. "
            raise RowError(prefix, row, suffix + "Drop the row, or fit with that class.")
        return codes.astype(float)

    @dispatch_dask
    def predict_proba(self, X: Any, *, average_group: bool = False) -> ndarray:
        """Give each class's probability, averaged over the posterior.

        $parameters_X
        $average_group

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        means = np.clip(self._predict(X, False, average_group=average_group), 0, 1)
        return means if means.ndim == 2 else np.column_stack([1 - means, means])

    @dispatch_dask
    def predict(self, X: Any, *, average_group: bool = False) -> ndarray:
        """Predict the most probable class.

        $parameters_X
        $average_group

        Returns
        -------
        ndarray of shape (n_samples,)
            One of ``classes_`` for each row.
        """
        indices = self.predict_proba(X, average_group=average_group).argmax(axis=1)
        return self.classes_[indices]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the accuracy of ``predict``.

        $parameters_X
        y : array-like of shape (n_samples,)
            Their classes.
        $sample_weight

        Returns
        -------
        float
            The fraction of the rows that are predicted correctly.
        """
        y = self._resolve_outcome(X, y)
        for name, data in {"`X`": X, "`y`": y, "`sample_weight`": sample_weight}.items():
            vectors.reject_dask(data, name)  # scikit-learn's metric would compute it silently
        if vectors.is_pandas(X):
            vectors.check_rows(y, "`y`", None, X.index)
            vectors.check_rows(sample_weight, "`sample_weight`", None, X.index)
        return super().score(X, y, sample_weight)
