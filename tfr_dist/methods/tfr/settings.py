"""TFR's settings, which its estimators' docstrings explain, and the plan that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated, Any

from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Kernel, Linear, bind_kernels, group_by_base
from tfr_dist.methods.base import Method
from tfr_dist.methods.tfr.shares import resolve_prior
from tfr_dist.numerics.graphs import NEIGHBOUR_LIST_LENGTH
from tfr_dist.numerics.simplex import STEPS
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import MOST_FITTED_ROWS, JobSize, Plan, plan_landmarks, plan_tiles
from tfr_dist.problem.preparation import Preparation
from tfr_dist.problem.views import Wish
from tfr_dist.runtime.workspace import Resources, memory_bytes
from tfr_dist.settings import (
    Count,
    Flag,
    NonNegative,
    one_of,
    require_count,
    require_flag,
    require_names,
    require_number,
    require_positive,
    unless,
)
from tfr_dist.views.base import View
from tfr_dist.views.columns import column_views
from tfr_dist.views.instructed import require_question
from tfr_dist.views.terms import TextView


@dataclass(frozen=True)
class KernelSettings(Method):
    """Those of every kind of label."""

    # Only classes have these as settings.
    embedding, graph, n_neighbors = "scores", "auto", 5

    kernels: Sequence[Any] | None = None
    _: KW_ONLY
    alpha: Annotated[float | str, require_positive] = 1.0
    adaptation: Annotated[str, one_of("auto", "cautious", "none")] = "auto"
    embed: Annotated[bool | str, unless("auto", require_flag)] = "auto"
    quality: Annotated[str, one_of("fast", "best")] = "fast"
    question: Annotated[str | None, unless(None, require_question)] = None
    category: Annotated[str | Sequence[str], require_names] = ()
    number: Annotated[str | Sequence[str], require_names] = ()
    learn_weights: Flag = True
    step: Annotated[str, one_of(*STEPS)] = "newton"
    solver: Annotated[str, one_of("auto", "dense", "iterative")] = "auto"
    form: Annotated[str, one_of("auto", "tiles", "landmarks")] = "auto"
    n_landmarks: Annotated[int, partial(require_count, least=2)] = 1000
    memory: int | str | None = None
    fit_rows: Annotated[int | str, unless("all", require_count)] = MOST_FITTED_ROWS
    token_budget: Annotated[int | str, unless("auto", require_count)] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        memory_bytes(self.memory)
        if self.form == "landmarks" and (self.solver == "dense" or self.embedding == "metric"):
            raise InputError('The dense solver and embedding="metric" need tiles: leave form at "auto".')
        if self.quality == "best" and self.embed is False:
            raise InputError("`quality='best'` reads with encoders, so it cannot go with `embed=False`.")
        if self.question is not None and self.quality != "best":
            raise InputError("Only `quality='best'` has a model that takes `question`. Give both.")
        if self.token_budget != "auto" and self.embed is True:
            raise InputError("`embed=True` has the encoder read every row, so it takes no `token_budget`.")
        if (demand := self._wish.demand) and self.preparation.wish is None:
            raise InputError(
                f"{demand} is for documents whose views and kernels the fit chooses. Beside views or "
                "kernels of your own, name the encoder."
            )

    @property
    def _wish(self) -> Wish:
        return Wish(self.embed, self.quality, self.question, self.token_budget)

    @property
    def name(self) -> str:
        return "none" if self.adaptation == "none" else "tfr"

    @property
    def preparation(self) -> Preparation:
        if self.embedding == "metric":  # it is for classes that differ between domains
            return Preparation()
        chooses_views = self.views is None and self.kernels is None
        return Preparation(
            self._wish if chooses_views else None,
            judges_sources=True,
            drops_copies=True,
            most_rows=None if isinstance(self.fit_rows, str) else self.fit_rows,
        )

    @property
    def columns(self) -> dict[str, View]:
        return column_views(
            *([own] if isinstance(own, str) else list(own) for own in (self.category, self.number))
        )

    @property
    def takes_answers(self) -> bool:
        return self.embedding == "scores"

    @property
    def shared_settings(self) -> object:
        return self.kernels, self.embedding, max(self.n_neighbors, NEIGHBOUR_LIST_LENGTH)

    def bound_kernels(self, data: Dataset) -> tuple[Kernel, ...]:
        if data.choice:
            own = [
                replace(kernel, view=name) for name, view in data.views.items() for kernel in view.kernels()
            ]
            return tuple(sorted(own, key=lambda kernel: not isinstance(kernel, Linear)))
        # Weights fitted to the source's classes favour narrow Gaussians, which tell nothing of other classes.
        given = Linear() if self.kernels is None and self.embedding == "metric" else self.kernels
        if given is None:  # a column's steps and flags are curved already
            return tuple(
                kernel
                for kernel in bind_kernels(None, list(data.views))
                if isinstance(kernel, Linear) or not (kernel.view and data.views[kernel.view].is_column)
            )
        return bind_kernels(given, list(data.views))

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        kernels = self.bound_kernels(data)
        counts_terms = all(isinstance(view, TextView) for view in data.views.values())
        is_text = self.kernels is None and bool(data.choice or counts_terms)
        size = data.size(len(group_by_base(kernels)))
        return self.choose_form(size, resources, kernels, is_text).with_rounds(size)

    def choose_form(
        self, size: JobSize, resources: Resources, kernels: Sequence[Kernel], is_text: bool
    ) -> Plan:
        """`is_text` says that the kernels are the default ones, on chosen views or on terms."""
        resources = resources.within(self.memory)
        needs_dense = self.solver == "dense" or self.embedding == "metric"
        dense = needs_dense or (self.solver == "auto" and size.suits_dense_solver)
        tiles = plan_tiles(
            size, resources, "dense" if dense else "iterative", self.block_rows, 2 if dense else 1, 4
        )
        graph = "approximate" if self.graph == "approximate" else "exact"
        tiles = replace(tiles, graph=graph, placement="driver", unknowns="rows")
        if self.form == "tiles" or needs_dense:
            return tiles.check(resources, "Leave `form` and `solver` at auto, which need no N x N matrix.")
        curved = [kernel for kernel in kernels if not isinstance(kernel, Linear)]
        is_small = dense or size.suits_tiles(needs_them_longer=bool(curved) and not is_text)
        if self.form == "auto" and is_small and tiles.shortfall(resources, "") is None:
            return tiles
        graph = size.graph if self.graph == "auto" else self.graph
        size = replace(size, n_bases=len(group_by_base(curved)))
        plan = plan_landmarks(size, resources, self.block_rows, self.n_landmarks, len(curved), graph)
        return plan.check(
            resources,
            "Raise `memory`, or lower `n_landmarks`, `max_features` or `fit_rows`.",
        )


@dataclass(frozen=True, kw_only=True)
class ClassSettings(KernelSettings):
    alpha: Annotated[float | str, unless("auto", require_positive)] = "auto"
    adaptation: Annotated[str, one_of("auto", "cautious", "strong")] = "auto"
    target_prior: Mapping[Any, float] | str = "auto"
    mmd_weight: NonNegative = 10.0
    graph_weight: Annotated[float | str, unless("auto", require_number)] = "auto"
    n_neighbors: Count = 5
    graph: Annotated[str, one_of("auto", "exact", "approximate")] = "auto"
    embedding: Annotated[str, one_of("scores", "metric")] = "scores"
    n_components: Annotated[int | None, unless(None, require_count)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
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

    @property
    def preparation(self) -> Preparation:
        return replace(super().preparation, counts_copies=self.target_prior != "auto")

    @property
    def takes_descriptions(self) -> bool:
        return self.takes_answers

    @property
    def share_advice(self) -> str | None:
        return "give the shares with `target_prior`" if self.target_prior == "auto" else None

    def plan(self, data: Dataset, resources: Resources) -> Plan:
        if self.target_prior == "source" and data.n_descriptions:
            raise InputError("Beside `classes`, give `target_prior` the share of each class by its name.")
        resolve_prior(self.target_prior, data.classes, data.labels)
        return super().plan(data, resources)
