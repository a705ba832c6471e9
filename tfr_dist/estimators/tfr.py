"""The estimators of TFR: for classes, tags and numbers, and as published."""

from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from tfr_dist.estimators.base import Adapter, DomainAdapter, constructor
from tfr_dist.labels.base import to_numbers
from tfr_dist.labels.tags import split_tags
from tfr_dist.methods.paper import PaperMethod
from tfr_dist.methods.tfr.fit import ClassTFR
from tfr_dist.methods.tfr.values import NumberTFR, TagTFR
from tfr_dist.model.predictor import Predictor
from tfr_dist.numerics.arrays import Array

__all__ = ["TFR", "PaperTFR", "TFRRegressor", "TFRTagger"]


def _metrics() -> Any:
    """Only when asked for, as a loaded model should start quickly."""
    return import_module("sklearn.metrics")


class TFR(DomainAdapter):
    """Label the documents of a new domain (the target), given labelled ones of another (the source).

    Transfer Feature Representation reads documents by their words, their letters and a sentence encoder,
    learns how much each should count, and follows the source's labels. Then the target's documents correct
    one another: cautiously, or strongly where they fall into clear groups that the source recognises. Rows
    of numbers work too. docs/explanation/method.md has the mathematics.

    Parameters
    ----------
    kernels : list of Kernel or callable, default=None
        Kernels, or functions `f(X, Z)`. By default linear and ten Gaussians, for each view. Views that the
        fit has chosen get a linear one each, and the encoder a Gaussian too.
    alpha : float or "auto", default="auto"
        The penalty on the size of the map. It must be positive. "auto" is 1, or for cautious labels 0.3 if
        that predicts held-out source rows better.
    mmd_weight : float, default=10.0
        How strongly the domains' class means are drawn together. 0 turns off the rounds of either adaptation.
    graph_weight : float or "auto", default="auto"
        How strongly neighbouring target rows get like scores. "auto" judges that on the source.
    n_neighbors : int, default=5
        Neighbours of each row in the target graph.
    target_prior : {"auto", "source"} or mapping, default="auto"
        Each class's share of the target: found by the fit, copied from the source, or given by class.
    learn_weights : bool, default=True
        False keeps equal kernel weights.
    step : {"newton", "reduced-gradient"}, default="newton"
        How the weights move. The second is the paper's way.
    solver : {"auto", "dense", "iterative"}, default="auto"
        LU factorisation or conjugate gradients. "auto" chooses by the numbers of rows and classes.
    embedding : {"scores", "metric"}, default="scores"
        What `transform` gives. "scores" gives one feature a class. "metric" gives `n_components`, in rows
        of unit length, predicts by 1-NN, and by default uses the linear kernel alone. It needs the dense
        solver, and takes no `target_prior` and no checked rows.
    n_components : int, default=None
        Only for embedding="metric": the most features. None means 100.
    views : mapping of str to view, default=None
        Names mapped to `tfr_dist.views`. By default the fit chooses them for text, and otherwise takes the
        numbers themselves. With `kernels` of your own or embedding="metric", text is read by its words.
    store : str or path-like, default=None
        A folder or URL that keeps the blocks, and that every worker must see. By default a temporary folder.
    block_rows : int, default=None
        Rows in a block; by default chosen by size. It changes speed and memory, not the answer.
    form : {"auto", "tiles", "landmarks"}, default="auto"
        "tiles" is exact, and "landmarks" scales. "auto" chooses by size.
    n_landmarks : int, default=1000
        Rows that stand in for all, in the landmark form's non-linear kernels.
    graph : {"auto", "exact", "approximate"}, default="auto"
        How neighbours are found. "auto" chooses by size.
    memory : int or str, default=None
        The most that the plan may give the driver, in bytes or such as "8GiB". By default what is free.
    random_state : int or None, default=0
        Seeds the samples that the fit draws. None takes a new seed each time.
    embed : "auto" or bool, default="auto"
        Whether chosen views include a sentence encoder, which is fetched once from Hugging Face. The fit
        stops if it cannot be had. "auto" lets it read as much as `token_budget` allows, and True every
        document. False leaves it out.
    token_budget : int or "auto", default="auto"
        About how many tokens the encoder, and the characters of short documents, may be read for. In a larger
        corpus they read a sample, and the documents that the words are least sure of. "auto" is 1.7 million,
        or a twentieth of the corpus if that is more.
    fit_rows : int or "all", default=50_000
        The most different target rows to learn from. The model labels the others.
    quality : {"fast", "best"}, default="fast"
        "best" reads with a larger encoder and an instruction-tuned model, and takes several times as long.
        With `progress`, the fit says how long before it starts.
    question : str, default=None
        For quality="best": the question that the labels answer, such as "What is this complaint about?".
    category, number : str or list of str, default=()
        Columns of a data frame that hold groups, such as countries, or amounts. They add to the views.
    adaptation : {"auto", "cautious", "strong"}, default="auto"
        "cautious" stays near the labels that the source alone gives. "strong" follows the target's own
        groups, which wins much on topics and can lose much elsewhere. "auto" weighs the target's evidence.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels, in ascending order, and then any that only checked rows have.
    transduction_ : ndarray of shape (n_target,)
        The label of each target row. A checked row keeps the one that you gave. It is not saved.
    target_proba_ : ndarray of shape (n_target, n_classes)
        Each target row's probabilities. A checked row is certain. It is not saved.
    target_confidence_ : ndarray of shape (n_target,)
        The chance that each target row's label is right. It is not saved.
    target_empty_ : ndarray of shape (n_target,)
        Whether each target document is empty or has no known term. It is not saved.
    target_shares_ : ndarray of shape (n_classes,)
        The share of the target's rows that each class was given.
    to_check_ : ndarray of shape (n_to_check,)
        Up to 100 target rows whose labels are most worth checking, the most useful first, named as
        `checked` takes them. It is not saved.
    checked_ : dict
        The answers that the fit was given, by row. It is not saved.
    unadapted_ : NoAdaptation
        A linear SVM on the same views and checked rows, to compare with. It is not saved, and is absent
        after `fit(..., report=False)`.
    warnings_ : list of str
        What deserves a second look, in words.
    sources_ : list of dict
        With several sources, what is known of each, and whether it was used.
    views_ : dict of str to view
        The views that the fit used.
    adaptation_ : {"cautious", "strong"} or None
        Which was taken. None with embedding="metric".
    n_features_in_ : int
        The width of all the views together: for text, the number of terms.
    n_empty_ : int
        Documents of either domain that are empty or have no known term.
    kernels_ : tuple of Kernel
        The basis kernels, each bound to its view.
    kernel_weights_ : ndarray of shape (n_kernels,)
        Their weights, which sum to 1.
    duality_gap_ : float
        A bound on how far the objective is above its minimum over the weights, as a share of it.
    homophily_, graph_weights_ : dict of str to float
        By view, how well nearness predicts a source label, and the graph's weight.
    graph_recall_ : dict of str to float
        By view, the share of a sample's true neighbours that an approximate graph found.
    history_ : list of dict
        One for each weight step, and each round of adaptation.

    See Also
    --------
    TFRTagger, TFRRegressor : The same for tags, and for numbers.
    PaperTFR : The algorithm as published.
    tfr_dist.baselines : Other methods, called in the same way.
    load : Open a saved model.

    Examples
    --------
    Support tickets that came by email have labels, and those from a new chat have none. So few tickets
    call for fewer neighbours than the default. With `embed=False`, nothing is downloaded.

    >>> from tfr_dist import TFR
    >>> emails = [
    ...     "Please refund my last invoice",
    ...     "The invoice shows a double charge",
    ...     "Kindly refund this charge",
    ...     "Our parcel is late",
    ...     "Your courier lost our parcel",
    ...     "Courier was late again",
    ... ]
    >>> labels = ["billing"] * 3 + ["delivery"] * 3
    >>> chats = [
    ...     "refund pls, overbilled",
    ...     "invoice overbilled!!",
    ...     "overbilled on that charge",
    ...     "parcel tracking stuck",
    ...     "no tracking from courier",
    ...     "late, tracking says nothing",
    ... ]
    >>> model = TFR(n_neighbors=2, embed=False).fit(emails, labels, chats)
    >>> model.transduction_.tolist()
    ['billing', 'billing', 'billing', 'delivery', 'delivery', 'delivery']

    The model has learned words that no labelled ticket has:

    >>> model.predict(["tracking is broken", "overbilled twice"]).tolist()
    ['delivery', 'billing']
    """

    method_type = ClassTFR
    __init__ = constructor(ClassTFR)


class TFRTagger(ClassifierMixin, Adapter):
    """Give each document of a new domain any number of tags, given tagged documents of another.

    `y` holds a list of tags for each row, or a cell with `;` between them, or is a matrix of 0 and 1 with a
    column for each tag. A data frame of 0 and 1 names the tags by its columns. An empty list means that no
    tag applies, and None that the row has no label. `predict` gives lists, or a matrix if `y` was one.
    A row counts as right if all its tags are.

    Parameters
    ----------
    alpha : float, default=0.3
        The penalty on the size of the map.
    adaptation : {"auto", "cautious", "none"}, default="auto"
        The first two let the target's documents correct one another, as `TFR` does when it is cautious.
    kernels, embed, learn_weights, step, solver, views, store, block_rows
        As for `TFR`.
    quality, question, category, number, form, n_landmarks, memory, random_state, token_budget, fit_rows
        As for `TFR`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_tags,)
        The tags, in ascending order, and then any that only checked rows have.
    transduction_ : ndarray of shape (n_target,) or (n_target, n_tags)
        Each target row's tags, as `predict` gives them. It is not saved.
    target_proba_ : ndarray of shape (n_target, n_tags)
        The chance of each tag. It is not saved.
    unadapted_ : TFRTagger
        With no adaptation, and equal kernel weights.
    target_confidence_, target_shares_, to_check_, checked_, warnings_, sources_, views_, kernel_weights_
        As for `TFR`.

    See Also
    --------
    TFR : For one class a row.

    Examples
    --------
    >>> from tfr_dist import TFRTagger
    >>> emails = ["refund my invoice", "parcel is late", "late parcel, refund it", "wrong invoice, refund",
    ...           "parcel lost", "refund the lost parcel"]
    >>> tags = [["money"], ["post"], ["money", "post"], ["money"], ["post"], "money;post"]
    >>> TFRTagger(embed=False).fit(emails, tags, ["invoice refund", "parcel late"]).transduction_.tolist()
    [['money'], ['post']]
    """

    method_type = TagTFR
    __init__ = constructor(TagTFR)

    def predict_proba(self, X: Any, *, sample_domain: Any = None) -> Array:
        """The chance of each tag. A tag can be given at less than a half, where that raises micro-F1.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        sample_domain : array-like of shape (n_rows,), default=None
            Ignored. skada's pipelines pass it.

        Returns
        -------
        ndarray of shape (n_rows, n_tags)
            One column for each of `classes_`. Lazy input gives a Dask array.
        """
        return self._answer(Predictor.probabilities, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> float:
        """Micro-F1: the F1 of all the tags of all the rows together.

        Parameters
        ----------
        X : documents of shape (n_rows,), or matrix or data frame of shape (n_rows, n_columns)
            Rows with the same columns as those given to `fit`.
        y : array-like of shape (n_rows,) or (n_rows, n_tags)
            Their true tags, as `fit` takes them.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts. By default, all count equally.
        sample_domain : array-like of shape (n_rows,), default=None
            As for `TFR.score`.

        Returns
        -------
        float
            From 0 to 1.
        """
        *labels, weights = self._scored(X, y, sample_weight, sample_domain)
        both = [
            [set(split_tags(self.classes_[np.flatnonzero(row)] if own.ndim == 2 else row)) for row in own]
            for own in labels
        ]
        tags = sorted(set().union(*both[0], *both[1]))
        # With one column, scikit-learn would take the flags for two classes.
        truth, given = ([[*(tag in row for tag in tags), False, False] for row in own] for own in both)
        return float(
            _metrics().f1_score(truth, given, average="micro", sample_weight=weights, zero_division=1)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


class TFRRegressor(RegressorMixin, Adapter):
    """Give each document of a new domain a number, such as a rating, given rated documents of another.

    A prediction aims at the median, which has the least absolute error. `transform` gives the mean.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty on the size of the map.
    tolerance : float, default=None
        How near a number must be to count as right, in confidence, accuracy and routing. By default a quarter
        of the source's range: one star of five. It changes no prediction.
    adaptation : {"auto", "cautious", "none"}, default="auto"
        The first two let the target's documents correct one another, as `TFR` does when it is cautious.
    kernels, embed, learn_weights, step, solver, views, store, block_rows
        As for `TFR`.
    quality, question, category, number, form, n_landmarks, memory, random_state, token_budget, fit_rows
        As for `TFR`.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_target,)
        The number of each target row. It is not saved.
    target_range_ : ndarray of shape (n_target, 2)
        A low and a high, between which four in five true numbers lie, judged on the source. It is not saved.
    tolerance_ : float
        The one in use.
    unadapted_ : TFRRegressor
        With no adaptation, and equal kernel weights.
    target_confidence_, to_check_, checked_, warnings_, sources_, views_, kernel_weights_
        As for `TFR`.

    See Also
    --------
    TFR : For classes, which have no order.
    MKLRegressor : A multiple kernel SVM, which adapts to no target.

    Examples
    --------
    >>> from tfr_dist import TFRRegressor
    >>> X = [[size] for size in range(40)]
    >>> model = TFRRegressor().fit(X, [size / 10 for size in range(40)], X[5::10])
    >>> model.predict([[10], [30]]).round().tolist()
    [1.0, 3.0]
    """

    method_type = NumberTFR
    __init__ = constructor(NumberTFR)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> float:
        """R², as for any regressor. `summary` has the mean absolute error.

        Parameters
        ----------
        X, y, sample_weight, sample_domain
            As for `TFR.score`. A row whose number is NaN is left out.

        Returns
        -------
        float
            1 is perfect, and 0 as good as the mean.
        """
        truth, predicted, weights = self._scored(X, y, sample_weight, sample_domain)
        return float(_metrics().r2_score(to_numbers(truth), predicted, sample_weight=weights))


class PaperTFR(DomainAdapter):
    """The algorithm of Wang, Wang, Zhang and Xu (AAAI 2015) as printed. For good labels, use `TFR`.

    It labels by 1-NN, gives one feature for each training row, and takes at most 10,000 rows in all.

    Parameters
    ----------
    kernels : list of Kernel or callable, default=None
        By default the paper's eleven, with absolute widths. They are not centred.
    mmd_weight : float, default=1.0
        The paper's lambda: how strongly the domains' means are drawn together.
    diffusion : float, default=1.0
        The paper's sigma_d: how far likeness spreads along the graphs.
    edge_width : float, default=1.0
        The paper's sigma: the width of the Gaussian that weighs the graphs' edges.
    n_neighbors : int, default=3
        The paper's k: neighbours of each row in the target graph.
    ridge : float, default=0.0
        Added in A* = 2 (K B K + ridge I)^-1. The paper has none, and without it J does not depend on d.
    init : {"random", "equal"}, default="random"
        The starting weights.
    learn_weights : bool, default=True
        False gives the paper's TFR-avg, with equal weights throughout.
    max_iter : int, default=20
        A cap on Algorithm 1, which otherwise stops when no weight moves by 0.001.
    views, store, block_rows, random_state
        As for `TFR`. The graphs are built on the first view.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.
    kernels_, kernel_weights_
        As for `TFR`.
    history_ : list of dict
        At each iteration J, the weights and, where a step was tried, Equation 15's gradient.

    See Also
    --------
    TFR : The same goals, with an objective that labels better.

    Examples
    --------
    >>> from tfr_dist import PaperTFR
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> model = PaperTFR(learn_weights=False).fit(source, labels, target)
    >>> model.kernel_weights_.shape, model.transform(target).shape
    ((11,), (4, 10))
    """

    method_type = PaperMethod
    __init__ = constructor(PaperMethod)
