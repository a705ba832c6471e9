"""The default estimator."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from tfr_dist.errors import InputError
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import Gaussian, Kernel, Linear, bind_kernels, group_by_base
from tfr_dist.methods.base import Adapter, DomainAdapter
from tfr_dist.methods.copies import FittedRows
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.plan import Plan
from tfr_dist.methods.result import Learned
from tfr_dist.methods.tfr.fit import ClassFit, Fit
from tfr_dist.methods.tfr.forms import choose_form
from tfr_dist.methods.tfr.shares import resolve_prior
from tfr_dist.numerics.graphs import NEIGHBOUR_LIST_LENGTH
from tfr_dist.numerics.simplex import STEPS
from tfr_dist.runtime.workspace import Resources, memory_bytes
from tfr_dist.settings import (
    one_of,
    require_count,
    require_flag,
    require_number,
    require_positive,
    unless,
)
from tfr_dist.views.base import View
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.terms import TextView


class KernelAdapter(Adapter):
    """What TFR's estimators share, whatever the kind of label."""

    _fit_kind: ClassVar[type[Fit]]
    _rules = Adapter._rules | {
        "alpha": require_positive,
        "learn_weights": require_flag,
        "step": one_of(*STEPS),
        "solver": one_of("auto", "dense", "iterative"),
        "form": one_of("auto", "tiles", "landmarks"),
        "n_landmarks": partial(require_count, least=2),
        "embed": unless("auto", require_flag),
    }
    # Only classes have these as settings.
    embedding, graph, n_neighbors = "scores", "auto", 5

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.form == "landmarks" and (self.solver == "dense" or self.embedding == "metric"):
            raise InputError('The dense solver and embedding="metric" need tiles: leave form at "auto".')
        memory_bytes(self.memory)

    def _takes_checked(self) -> bool:
        return self.embedding == "scores"

    def _chooses_views(self) -> bool:
        return self.kernels is None and self.embedding == "scores"

    def _with_own_views(self, data: Dataset) -> Dataset:
        if self.views is None and self._chooses_views() and data.reads_text:
            return data.with_chosen_views(self.embed)
        if self.embed not in ("auto", False):
            raise InputError(
                "`embed=True` is for documents whose views and kernels the fit chooses. Beside views or "
                "kernels of your own, name the encoder."
            )
        return data

    def _judges_sources(self) -> bool:
        # Classes that differ between domains are what the metric is for.
        return self.embedding == "scores"

    def _fitted_rows(self, data: Dataset) -> FittedRows:
        return FittedRows.distinct(data) if self.embedding == "scores" else FittedRows.every(data)

    def _bound_kernels(self, data: Dataset) -> tuple[Kernel, ...]:
        if data.choice:
            # Terms are many and sparse, and there a Gaussian adds nothing to the linear kernel.
            embedded = [name for name, view in data.views.items() if isinstance(view, Embedding)]
            curved = [Gaussian(1, view=name) for name in embedded]
            return bind_kernels([Linear(), *curved], list(data.views))
        # Weights fitted to the source's classes favour narrow Gaussians, which tell nothing of other classes.
        given = Linear() if self.kernels is None and self.embedding == "metric" else self.kernels
        return bind_kernels(given, list(data.views))

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        kernels = self._bound_kernels(data)
        counts_terms = all(isinstance(view, TextView) for view in data.views.values())
        is_text = self.kernels is None and bool(data.choice or counts_terms)
        return choose_form(self, data.size(len(group_by_base(kernels))), resources, kernels, is_text)

    def _shared_settings(self) -> object:
        return self.kernels, self.embedding, max(self.n_neighbors, NEIGHBOUR_LIST_LENGTH)

    def _build_shared(self, features: Features, data: Dataset, plan: Plan) -> None:
        self._fit_kind(self, self._bound_kernels(data), features, data, plan).bank_and_geometry()

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        self.kernels_ = self._bound_kernels(data)
        learned, self.kernel_weights_ = self._fit_kind(self, self.kernels_, features, data, plan).run()
        own = learned.diagnostics
        self.duality_gap_, self.history_, self.adaptation_ = own.duality_gap, own.history, own.adaptation
        return learned


class TFR(KernelAdapter, DomainAdapter):
    """Label the documents of a new domain (the target), given labelled ones of another (the source).

    Transfer Feature Representation reads documents by their words, their letters and a sentence encoder,
    learns how much each should count, and follows the source's labels. Then the target's documents correct
    one another: cautiously, or strongly where they fall into clear groups that the source recognises. Rows
    of numbers work too. docs/method.md has the mathematics.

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
        stops if it cannot be had. Past 20,000 documents "auto" lets it read only a sample, and True every
        document. False leaves it out.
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

    _fit_kind = ClassFit
    _rules = KernelAdapter._rules | {
        "alpha": unless("auto", require_positive),
        "mmd_weight": require_number,
        "graph_weight": unless("auto", require_number),
        "n_neighbors": require_count,
        "embedding": one_of("scores", "metric"),
        "n_components": unless(None, require_count),
        "graph": one_of("auto", "exact", "approximate"),
        "adaptation": one_of("auto", "cautious", "strong"),
    }
    _collapse_advice = "give the shares with `target_prior`"

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        alpha: float | str = "auto",
        mmd_weight: float = 10.0,
        graph_weight: float | str = "auto",
        n_neighbors: int = 5,
        target_prior: Mapping[Any, float] | str = "auto",
        learn_weights: bool = True,
        step: str = "newton",
        solver: str = "auto",
        embedding: str = "scores",
        n_components: int | None = None,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        form: str = "auto",
        n_landmarks: int = 1000,
        graph: str = "auto",
        memory: int | str | None = None,
        random_state: int | None = 0,
        embed: bool | str = "auto",
        adaptation: str = "auto",
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.kernels = kernels
        self.alpha = alpha
        self.mmd_weight = mmd_weight
        self.graph_weight = graph_weight
        self.n_neighbors = n_neighbors
        self.target_prior = target_prior
        self.learn_weights = learn_weights
        self.step = step
        self.solver = solver
        self.embedding = embedding
        self.n_components = n_components
        self.form = form
        self.n_landmarks = n_landmarks
        self.graph = graph
        self.memory = memory
        self.embed = embed
        self.adaptation = adaptation

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.embedding == "scores" and self.n_components is not None:
            raise InputError(
                'n_components needs embedding="metric": the scores have one column for each class.'
            )
        if self.embedding == "metric" and (self.solver == "iterative" or self.target_prior != "auto"):
            raise InputError(
                'embedding="metric" uses the dense solver and 1-NN: leave solver and target_prior at "auto".'
            )
        if self.embedding == "metric" and self.adaptation != "auto":
            raise InputError('embedding="metric" labels no target in rounds: leave adaptation at "auto".')

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        resolve_prior(self.target_prior, data.classes, data.labels)
        return super()._plan(data, resources)

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        learned = super()._learn(features, data, plan)
        own = learned.diagnostics
        self.homophily_, self.graph_weights_, self.graph_recall_ = (
            own.homophily,
            own.graph_weights,
            own.graph_recall,
        )
        return learned
