"""The public face of a review."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import closing
from copy import copy, deepcopy
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.data.identity import find_row
from tfr_dist.errors import InputError, TFRWarning, redact
from tfr_dist.evaluation import wording
from tfr_dist.evaluation.routing import require_precision
from tfr_dist.evaluation.segments import by_segment, changes
from tfr_dist.labels.reading import add_answers, named_opinions, one_for_each_row, pairs_of
from tfr_dist.labels.scheme import Scheme
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.problem.preparation import DISTINCT, Problem
from tfr_dist.review.answers import name_of_person
from tfr_dist.review.asking import LanguageModel, Question, ask_all, rows_to_ask
from tfr_dist.review.batch import LabelledBatch
from tfr_dist.review.corpus import Records
from tfr_dist.review.doubts import doubts
from tfr_dist.review.explanation import explain
from tfr_dist.review.learning import Origin
from tfr_dist.review.opinions import Opinions, read_opinions, require_learning
from tfr_dist.review.state import ReviewState
from tfr_dist.review.target import Target
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.progress import showing_progress
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.settings import require_choice, require_count, require_whole


class Review:
    """Improve a fit's labels with your answers, and learn from an audit how good they are.

    It lives in memory. `open_run` gives one that keeps its answers in a run folder.

    Parameters
    ----------
    model : estimator
        A fitted `TFR`, or another method that labels a target. It is not changed.
    X, y, Xt, sample_domain
        What the model was fitted on, as `fit` took it. A target row is named by its `id` in a data frame
        that has that column; else by its label in a pandas index that does not repeat; else by its position.

    Raises
    ------
    InputError
        If the model is not fitted, or the rows do not suit it.

    See Also
    --------
    open_run : The review of a folder that `tfr fit` wrote.

    Examples
    --------
    >>> from tfr_dist import TFR, Review
    >>> X, y, Xt = [[0], [1], [2], [7], [8], [9]], list("aaabbb"), [[1], [2], [4], [8], [9]]
    >>> review = Review(TFR(n_neighbors=2).fit(X, y, Xt), X, y, Xt)
    >>> review.answer({2: "b"})
    >>> review.predictions().prediction.tolist()
    ['a', 'a', 'b', 'b', 'b']
    """

    _index: pd.Index | None = None

    def __init__(
        self, model: Any, X: Any, y: Any = None, Xt: Any = None, *, sample_domain: Any = None
    ) -> None:
        # The review of a run folder needs neither, and they are slow to import.
        from tfr_dist.fit import label
        from tfr_dist.problem.arguments import read_arguments

        if (predictor := getattr(model, "predictor_", None)) is None:
            raise InputError(
                "A review needs a fitted model that labels a target, such as TFR().fit(X, y, Xt)."
            )
        predictor, opinions = getattr(model, "_before_opinions", (predictor, None))
        scheme = Scheme.recalled(vars(model))
        with open_workspace(getattr(model, "store", None)) as workspace:
            data = read_arguments(
                workspace, predictor.views, X, y, Xt, sample_domain, None, predictor.kind, scheme=scheme
            )
            data = data.with_sources(getattr(model, "sources_", ())).with_outputs(predictor.classes)
            checked = getattr(model, "checked_", {})
            data = data.with_answers(checked.items(), "checked", list(checked.values()))
            batch = label(predictor, Problem.of(data, DISTINCT), workspace, Records()).knowing(data.answers)
        self._model, self._index = model, data.target.index
        self._begin(Target(batch))
        with warnings.catch_warnings(action="ignore", category=TFRWarning):  # the fit has warned
            self.add_opinions(opinions)

    def _begin(self, target: Target, log: Location | None = None, precision: float | None = None) -> None:
        self._target, self._answers = target, target.answers(log, precision)
        self._latest: tuple[LabelledBatch, ReviewState] | None = None

    @property
    def _batch(self) -> LabelledBatch:
        return self._target.batch

    @property
    def _state(self) -> ReviewState:
        self._answers.refresh()
        if not (self._latest and self._latest[0] is self._batch and self._latest[1].is_of(self._answers)):
            self._latest = self._batch, ReviewState.of(self._batch, self._answers)
        return self._latest[1]

    def answer(
        self,
        answers: "Mapping[Any, Any] | pd.Series",
        *,
        new_classes: Collection[object] = (),
        origin: str | None = None,
        person: str | None = None,
    ) -> None:
        """Give target rows their labels. A later answer replaces an earlier one.

        But a large batch of picked rows replaces no audited or suggested answer. Correct those apart.

        Parameters
        ----------
        answers : mapping or pandas.Series
            From a row's id to its class, its list of tags or its number. Missing or blank labels are skipped.
            A class or a tag may be one that the source lacks.
        new_classes : collection of labels, default=()
            New classes or tags that are meant, though they look like typos for known ones.
        origin : {"audit", "suggested", "picked"}, default=None
            Whether the rows came from `audit`, from `to_check`, or from your own choice. By default they
            count as whichever of the first two handed them out, unless over a tenth came from neither.
            Then all count as picked, and measure nothing.
        person : str, default=None
            Who gives them. An answer that differs from another person's is then a conflict, and does not
            replace that one until either of them answers again.

        Raises
        ------
        InputError
            If an id is unknown, or a label looks like a typo. Then no answer is taken.
        """
        pairs, person = pairs_of(answers, self._index, "answers"), name_of_person(person)
        self._target.admit(key for key, _ in pairs)
        targets, ids = self._state.targets, self._batch.ids
        log, given = self._answers, add_answers({}, ids, targets, pairs, "answers", new_classes)
        if origin is not None:
            require_choice("`origin`", origin, [own.value for own in Origin])
        if origin == Origin.AUDIT and (others := given.keys() - log.drawn):
            raise InputError(f"The id {ids.tolist()[min(others)]!r} is none that audit() has drawn.")
        origins = (
            dict.fromkeys(given, Origin(origin)) if origin else log.origins_of(given, self._state.to_check)
        )
        if disputed := log.protected_from(given):
            log.give({row: given.pop(row) for row in sorted(disputed)}, is_disputed=True)
            warnings.warn(
                "Audited or suggested rows that keep their answers, though this batch has others: "
                f"{len(disputed):,}. To correct one, answer it apart.",
                TFRWarning,
                stacklevel=2,
            )
        parties = {(row, own.person) for row, held in log.conflicts.items() for own in held}
        theirs = {
            row for row in given if person and log.is_shared(row, person) and (row, person) not in parties
        }
        for how, is_blind in product(Origin, (False, True)):
            own = {
                row: label for row, label in given.items() if (origins[row], row in theirs) == (how, is_blind)
            }
            log.give(own, how=how, person=person, is_blind=is_blind)

    def add_opinions(self, opinions: Any) -> None:
        """Learn from classes that a language model, a rule or an old system gave some target rows.

        They are never taken for the truth. Your answers teach how far each can be trusted, and an audit
        scores each in `estimates`.

        Parameters
        ----------
        opinions : mapping or pandas.Series, or a dictionary of those by name
            From a row's id to a class. Under one name, a row's later opinion replaces its earlier one, and
            an empty mapping withdraws them all.

        Raises
        ------
        InputError
            If an id is unknown, or most labels are no class. Then no opinion is taken.
        """
        require_learning(not (named := named_opinions(opinions)) or self._state.learns)
        self._target.admit(key for own in named.values() for key, _ in own.items())
        heard, notes = read_opinions(named, self._batch.ids, self._index, self._state.targets)
        for own in heard:
            self._answers.hear(own)
        for note in notes:
            warnings.warn(note, TFRWarning, stacklevel=2)

    def ask(
        self, endpoint: str, model: str, rows: int, *, dry_run: bool = False, progress: bool = True
    ) -> dict[str, Any]:
        """Send a language model the documents whose labels are least sure, and add its replies as opinions.

        It needs the `ask` extra. The key is read from the environment's OPENAI_API_KEY. Each reply is kept at
        once, and no model is asked about a document twice.

        Parameters
        ----------
        endpoint : str
            The URL of a server that speaks OpenAI's protocol, such as "http://127.0.0.1:8080/v1". The
            documents go there, and nowhere else.
        model : str
            The model's name at that endpoint. The opinions go by it.
        rows : int
            How many more documents to ask about.
        dry_run : bool, default=False
            True only counts, and sends nothing.
        progress : bool, default=True
            Whether to say first how much will be sent, and then how far it is, on standard error.

        Returns
        -------
        dict
            The "rows" and about how many "tokens" were to be sent, how many replies became "opinions", and
            any "warnings".

        Raises
        ------
        ResourceError
            If the endpoint fails, or goes on limiting the rate. The replies so far are kept.
        """
        require_count("`rows`", rows)
        require_learning(self._state.learns)
        asked, question = LanguageModel(endpoint, model), Question.of(self._state, *self._wording)
        with closing(asked), showing_progress(progress) as display:
            among = self._target.candidates(rows, len(self._answers.opinions))
            chosen = rows_to_ask(self._state, model, among, rows)
            documents = dict(zip(chosen.tolist(), map(str, self._batch.texts(chosen)), strict=True))
            plan = {"rows": len(documents), "tokens": question.tokens([*documents.values()])}
            if dry_run:
                return plan | {"opinions": 0, "warnings": []}
            display.tell(wording.asking(plan, model, redact(endpoint)))
            display.begin("Asking", len(documents))

            def keep(row: int, label: str) -> None:
                self._answers.hear(Opinions(model, {row: label}, is_asked=True))
                display.advance()

            return plan | ask_all(asked, question, documents, keep)

    def doubts(self, rows: int = 500) -> pd.DataFrame:
        """The source's likeliest label errors: rows whose label the other source rows speak against.

        Parameters
        ----------
        rows : int, default=500
            The most to return.

        Returns
        -------
        pandas.DataFrame
            The likeliest first: the source row's `id`, its `label`, the `suggested` one, its `file` if there
            are several, and any `text`.
        """
        require_count("`rows`", rows)
        return doubts(self._batch, rows)

    def answers(self) -> pd.DataFrame:
        """The answers that count now, with those that the fit was given.

        Returns
        -------
        pandas.DataFrame
            `id` and `label`, in the target's order, and `person` if any answer has one.
        """
        targets, answers = self._state.targets, self._state.own_answers
        rows = np.flatnonzero(answers != UNKNOWN)
        rows = rows[np.argsort(self._batch.places(rows))]
        columns = {"label": targets.shown(answers[rows]), **self._answers.persons_column(rows)}
        return pd.DataFrame({"id": self._batch.ids.take(rows).reset_index(drop=True), **columns})

    def to_check(self) -> pd.DataFrame:
        """The rows whose answers would help the most. Answer about 20, and ask again.

        Returns
        -------
        pandas.DataFrame
            Up to 100 rows, the most useful first: `id`, `prediction`, `confidence`, and any `opinions`
            and `text`.
        """
        state = self._state
        self._answers.suggest(state.to_check)
        return self._frame(state.to_check, **state.brief_columns(state.to_check))

    def to_recheck(self) -> pd.DataFrame:
        """Your answers that the model finds most doubtful. Answer one again, alike or not, to settle it.

        Returns
        -------
        pandas.DataFrame
            Up to 20 rows: `id`, your `answer`, the `prediction` without it, its `confidence`, and `text`.
        """
        state = self._state
        return self._frame(state.doubtful, **state.doubt_columns)

    def audit(self, rows: int = 100, *, seed: int | None = None) -> pd.DataFrame:
        """Draw a random sample to answer. Only this gives `estimates` their intervals.

        Answer from the top, and leave no gaps: a skipped row widens the intervals. Rows that were drawn
        before and have no answer yet come first.

        Parameters
        ----------
        rows : int, default=100
            How many unanswered rows to return.
        seed : int, default=None
            For another draw. By default it follows from the documents, and can be repeated.

        Returns
        -------
        pandas.DataFrame
            `id`, and `text` if there is any. It has no prediction, which would sway the answers.
        """
        return self._frame(self._draw(rows, seed))

    def estimates(self) -> dict[str, Any]:
        """How good `predictions` are, and what share of the target each class truly has.

        Returns
        -------
        dict
            "accuracy", and by class "shares", "precision" and "recall". Each is a "value", with the "low" and
            "high" of its 95 % interval. Without an audit those two are None, and the value is only the
            model's own guess. Tags add "micro_f1". Numbers have "accuracy", "mean_absolute_error" and "mean".
            "opinions" has, by name, their "rows", and on those their "accuracy", the "labels_accuracy" and
            the "agreement" of the two.
        """
        return deepcopy(self._state.estimates)

    def routing(self, precision: float) -> dict[str, Any]:
        """How many rows can be used without review, if at least this share of those must be right.

        Parameters
        ----------
        precision : float
            Between 0 and 1, such as 0.95.

        Returns
        -------
        dict
            "unread" rows pass, and the promise holds for them with the chance "confidence". "auto" counts
            them and the answered rows, and "review" the rest. "classes" counts the unread ones by label.
            If none passes, "more_audit_rows" is about how
            many more would do, or None if the labels are too unsure for any audit.
        """
        return self._state.routing(precision).summary()

    def predictions(self, precision: float | None = None) -> pd.DataFrame:
        """Every target row's label, given the answers so far.

        Parameters
        ----------
        precision : float, default=None
            Adds the column `route`, which is "auto" or "review". See `routing`.

        Returns
        -------
        pandas.DataFrame
            As predictions.csv: `id`, `prediction`, `confidence`, and `p_CLASS` for each class or tag, or
            the `low` and `high` of a number. Tags are joined by `;`.
        """
        if precision is not None:
            require_precision(precision)
        state = self._state
        return self._target.frame(state, None if precision is None else state.routing(precision))

    def explain(self, id: object) -> dict[str, Any]:
        """Why a target row has its label.

        Parameters
        ----------
        id : object
            The row's id.

        Returns
        -------
        dict
            Its "prediction", "confidence" and "runner_up". "words_for" and "words_against" are the words
            without which the label's lead would fall or rise the most. "nearest" are the most similar
            labelled documents.
        """
        self._target.admit([id])
        return explain(self._state, find_row(self._batch.ids, id))

    def segments(self, by: Any) -> pd.DataFrame:
        """The accuracy and the shares in each part of the target, such as each product or month.

        Parameters
        ----------
        by : array-like of shape (n_target,)
            Each row's segment. Over 31 different dates are grouped by month. The review of a run folder
            also takes the name of a column.

        Returns
        -------
        pandas.DataFrame
            For each segment its `rows`, how many were `audited`, and `accuracy` and `share_CLASS` or `mean`,
            each with the `_low` and `_high` of its 95 % interval. Without those, a value is only a guess.
        """
        cells = one_for_each_row(by, "by", self._batch.size, "the target")
        values = cells[self._batch.places(np.arange(len(self._batch.ids)))]
        return by_segment(self._state.audit, pd.Series(values, name=getattr(by, "name", None)))

    def compare(self, earlier: "Review") -> pd.DataFrame:
        """How the accuracy and each share have moved since another target.

        Parameters
        ----------
        earlier : Review
            Of that target.

        Returns
        -------
        pandas.DataFrame
            For each `measure`, its value `before` and `after`, and the `change`. Each has the `_low` and
            `_high` of its 95 % interval, which for a change needs an audit of both targets.
        """
        return changes(earlier._state.estimates, self._state.estimates)

    def updated_model(self, precision: float | None = None) -> Any:
        """A copy of the model that has learned from the answers, to predict with or to save.

        Parameters
        ----------
        precision : float, default=None
            The model keeps the threshold at which the audit shows this precision, if there is one, and its
            `predictions` then have routes. By default, any that the run has.

        Returns
        -------
        estimator
            Of the model's class. It has no summary and no report.
        """
        model = copy(self._first_model())
        for name in ("_findings", "_before_opinions", "routing_"):
            vars(model).pop(name, None)
        state = self._state
        vars(model).update(
            state.attributes | state.promise(self._answers.precision if precision is None else precision)
        )
        return model

    def _first_model(self) -> Any:
        return self._model

    @property
    def _wording(self) -> tuple[Scheme, str | None]:
        """What the fit was told of the classes, and the user's question."""
        return Scheme.recalled(vars(self._model)), getattr(self._model, "question", None)

    def _draw(self, rows: int, seed: int | None) -> Array:
        require_count("`rows`", rows)
        if seed is not None:
            require_whole("`seed`", seed)
        return self._answers.draw(rows, self._state, seed)

    def _frame(self, rows: Array, **columns: Array) -> pd.DataFrame:
        frame = pd.DataFrame({"id": self._batch.ids.take(rows).reset_index(drop=True), **columns})
        return frame.assign(text=self._batch.texts(rows)) if self._batch.corpus.columns else frame
