"""`NetClassifier`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from jaxnets.config.recipes import make_recipes
from jaxnets.core.errors import SetupError
from jaxnets.data import from_arrays
from jaxnets.estimators.base import NetEstimator, Outputs


@dataclasses.dataclass(eq=False, repr=False)
class NetClassifier(ClassifierMixin, NetEstimator):
    """Trains `seeds` networks at once, and predicts from their mean output. It standardises inputs itself.

    Parameters are named as the flags of `jaxnets train` are, and None means the flag's default. `options` is a
    dict of any other flags of the model, loss, optimizer, schedule or training. `random_state` draws the
    validation rows and the seeds. `class_weight` is "balanced", or a dict from labels to weights.

    Attributes:
        classes_: The labels; or for a matrix `y`, the numbers of its columns.
        run_: The `Run`, with each member's scores and curves.
        ensemble_: The members that predict, which are those that did not diverge.
        n_iter_: The most epochs that a member ran.
    """

    class_weight: str | Mapping[Any, float] | None = dataclasses.field(default=None, kw_only=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        """`y` is a vector of labels, or a matrix of 0 and 1 with a column for each label."""
        x, y = self._checked(X, y)
        y = y.toarray() if hasattr(y, "toarray") else y
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        check_classification_targets(y)
        if y.ndim == 2 and (type_of_target(y) != "multilabel-indicator" or not np.isin(y, (0, 1)).all()):
            raise SetupError("y has several columns that are not all 0 or 1; use sklearn's MultiOutputClassifier")
        self._train(x, y, task="classification", class_weight=self.class_weight)
        self.classes_ = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
        self._indicator_type = None if y.ndim == 1 else y.dtype
        return self

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        """Labels in the form that `fit` was given."""
        scores, _ = self._class_moments(X)
        if self._indicator_type is None:
            return self.classes_[scores.argmax(1)]
        task = self.ensemble_.coding.targets.task
        is_one_of_many = task.kind == "multiclass" or task.outputs == 1
        chosen = scores.argmax(1)[:, None] == self.classes_ if is_one_of_many else scores > 0.5
        return chosen.astype(self._indicator_type)

    def _gives_probabilities(self) -> bool:
        if self.__sklearn_is_fitted__():
            return self.ensemble_.loss.gives_probabilities
        # Meta-estimators ask before fitting. The loss follows from the settings, whatever the classes are.
        stand_in = from_arrays([0.0, 1.0], [0, 1], validation=0, test=0)
        try:
            return make_recipes(stand_in, **self._train_arguments())[0][0].loss.gives_probabilities
        except SetupError:
            return True

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any, return_std: bool = False) -> Outputs | tuple[Outputs, Outputs]:  # noqa: N803
        """The members' mean probability of each of `classes_`. `return_std` adds their standard deviation."""
        mean, spread = self._class_moments(X)
        return (mean, spread) if return_std else mean

    @available_if(lambda self: not self._gives_probabilities())
    def decision_function(self, X: Any) -> np.ndarray:  # noqa: N803
        """Under a loss that gives no probabilities: the members' mean outputs, less the threshold of one half."""
        scores = self._class_moments(X)[0] - 0.5
        return scores[:, 1] if self._indicator_type is None and len(self.classes_) == 2 else scores

    def _class_moments(self, x: Any) -> tuple[Outputs, Outputs]:
        """A column for each class, though two classes share one output."""
        mean, spread = self._moments(x)
        return (np.hstack([1 - mean, mean]), np.hstack([spread, spread])) if mean.shape[1] == 1 else (mean, spread)
