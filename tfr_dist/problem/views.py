"""The views of a fit: those that the user gave, or those that suit the documents."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import regex

from tfr_dist.data.domain import EXCERPT_LETTERS, EXCERPTS_A_BATCH, RawColumn
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Table, loosely
from tfr_dist.errors import InputError
from tfr_dist.labels.base import Targets, flags
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.graphs import Neighbours, homophily
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import View, named_apart
from tfr_dist.views.boilerplate import Boilerplate
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.hub import HubError
from tfr_dist.views.instructed import PARTS, Instructed, with_options
from tfr_dist.views.pretrained import ENGLISH, LARGE_ENGLISH, LARGE_MULTILINGUAL, MULTILINGUAL
from tfr_dist.views.terms import Characters, TextView, Words
from tfr_dist.views.vectors import Vectors

# docs/reference/views.md or scale.md gives the reason for each of these.
FOREIGN_SHARE, FEWEST_FOREIGN = 0.2, 10
SHORT_LETTERS = EXCERPT_LETTERS
MOST_LETTERS = 1000
FEWEST_WORDS = 4
LEAST_FAMILIARITY = 0.4
FEWEST_WORDS_TO_JUDGE = 500
NEIGHBOURS, TOPICAL_HOMOPHILY = 5, 0.35

SCRIPTS_WITHOUT_SPACES = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
UNSPACED = regex.compile("|".join(rf"\p{{{script}}}" for script in SCRIPTS_WITHOUT_SPACES))
LETTER = regex.compile(r"\p{L}")
WORD = regex.compile(rf"{UNSPACED.pattern}|[\p{{L}}\p{{M}}]+")
TERM = regex.compile(rf"{UNSPACED.pattern}|[\p{{L}}\p{{M}}][\p{{L}}\p{{M}}\d]*")


def resolve_views(
    given: object,
    table: Table,
    reserved: Collection[str] = RESERVED,
    columns: Mapping[str, View] | None = None,
) -> dict[str, View]:
    """With every column named. `columns` are added to the given views, or to the usual ones."""
    if any(loosely(name) == "label" for name in columns or ()):
        raise InputError("The column 'label' holds the labels, so it cannot also be a feature.")
    reserved = (*reserved, *(columns or ()))
    if given is None:
        kinds = set(table.columns_except(reserved).values())
        if has_documents(table, reserved) if columns else holds_text(table, reserved):
            given = {"words": Words(usual_text_column(table, reserved))}
        else:
            given = {"features": Vectors()} if kinds - {"text"} or not columns else columns
    if not (isinstance(given, Mapping) and given and all(isinstance(view, View) for view in given.values())):
        raise InputError(f'views must map names to views, such as {{"words": Words()}}, not {given!r}.')
    views = {str(name): view.resolved(table, reserved) for name, view in given.items()}
    return views | named_apart(
        {name: own for name, own in (columns or {}).items() if own not in views.values()}, views
    )


def has_documents(table: Table, reserved: Collection[str]) -> bool:
    """Beside other columns, one of names or codes is not taken for the documents."""
    others = table.columns_except(reserved)
    return any(loosely(name) == TEXT_COLUMN or name in table.prose for name in others)


def usual_text_column(table: Table, reserved: Collection[str]) -> str:
    return table.only_text_column(reserved) or TEXT_COLUMN


def holds_text(table: Table, reserved: Collection[str]) -> bool:
    return table.find(TEXT_COLUMN) is not None or "text" in table.columns_except(reserved).values()


@dataclass(frozen=True)
class Wish:
    """TFR's settings that bear on the choice of views."""

    embed: bool | str = "auto"
    quality: str = "fast"
    question: str | None = None
    token_budget: int | str = "auto"

    @property
    def demand(self) -> str | None:
        """The setting, if any, that only chosen views can meet."""
        asked = {
            "`quality='best'`": self.quality == "best",
            "`embed=True`": self.embed is True,
            "`token_budget`": self.token_budget != "auto",
        }
        return next((name for name, is_asked in asked.items() if is_asked), None)


@dataclass(frozen=True)
class Choice:
    """Views chosen for documents."""

    views: dict[str, View]
    costly: Sequence[str] = ()  # those of them that read only as many rows as the budget allows
    budget: float | str = "auto"  # in tokens
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # unlike notes, these are no cause for doubt

    @property
    def has_encoder(self) -> bool:
        return any(view.cost for view in self.views.values())

    def cheap(self) -> "Choice":
        views = {name: view for name, view in self.views.items() if name not in self.costly}
        return replace(self, views=views, costly=())

    def portable(self, workspace: Workspace) -> "Choice":
        """For a fit whose driver is a worker."""
        return replace(self, views={name: view.portable(workspace) for name, view in self.views.items()})


def choose_views(columns: Mapping[str, RawColumn], targets: Targets, wish: Wish) -> Choice:
    """`columns` are by their names in the table."""
    costly: list[str] = []
    choice = Choice({}, costly, math.inf if wish.embed is True else wish.token_budget)
    for name, column in columns.items():
        prefix = "" if len(columns) == 1 else f"{name} "
        sides = [[own.start for own in domain.excerpts(column.view).values()] for domain in column.domains]
        boilerplate = Boilerplate.of(column, targets.strata)
        if boilerplate.usual:
            choice.remarks.append(
                f"Lines or sentences left out of {name!r} as boilerplate: {len(boilerplate.usual)}."
            )
        terms = _term_views(name, sides)
        if "characters" in terms and all(map(_has_enough_words, sides)):
            costly.append(f"{prefix}characters")
        if wish.embed is False:
            if "characters" not in terms and _are_topics(column, targets.labels):
                terms["words"] = Words(name)
            choice.notes.extend(_vocabulary_notes(sides[0], sides[-1]))
        for kind, own in terms.items():
            choice.views[prefix + kind] = replace(own, boilerplate=Boilerplate(boilerplate.usual))
        if wish.embed is not False and any(map(any, sides)):
            is_foreign = any(map(_is_foreign, sides))
            for kind, view in _encoders(name, is_foreign, targets, wish).items():
                choice.views[prefix + kind] = _fetched(replace(view, boilerplate=boilerplate))
                costly.append(prefix + kind)
            if is_foreign and wish.question:
                choice.notes.append("`question` was not used: the model that takes it reads only English.")
    return choice


def _term_views(name: str, sides: Sequence[list[str]]) -> dict[str, TextView]:
    unspaced = list(map(_unspaced_share, sides))
    views: dict[str, TextView] = {} if min(unspaced) > 1 - FOREIGN_SHARE else {"words": Words(name, ngrams=2)}
    is_short = any(_share([len(start) < SHORT_LETTERS for start in side]) > 0.5 for side in sides)
    if is_short or max(unspaced) >= FOREIGN_SHARE:
        views["characters"] = Characters(name, max_letters=MOST_LETTERS)
    return views


def _are_topics(column: RawColumn, labels: Array) -> bool:
    """Whether documents with like words share a label. Word pairs then only blur which are near."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    excerpts = column.domains[0].excerpts(column.view, EXCERPTS_A_BATCH)
    words = [TERM.findall(own.start.lower()) for own in excerpts.values()]
    if sum(map(len, words)) < FEWEST_WORDS_TO_JUDGE or len(words) <= NEIGHBOURS:
        return False
    rows, own = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(words), labels[list(excerpts)]
    likeness = (rows @ rows.T).toarray() - 2 * np.eye(len(own))
    nearest = np.argsort(-likeness, axis=1)[:, :NEIGHBOURS]
    return homophily(own, Neighbours(nearest, np.ones(nearest.shape)), own) >= TOPICAL_HOMOPHILY


def _vocabulary_notes(source: list[str], target: list[str]) -> list[str]:
    """Half of the source's sample is the vocabulary, and its other half shows what to expect of it."""
    vocabulary, own, other = (
        WORD.findall(" ".join(documents).lower()) for documents in (source[::2], source[1::2], target)
    )
    known = set(vocabulary)
    expected, found = (_share([word in known for word in words]) for words in (own, other))
    if len(vocabulary) < FEWEST_WORDS_TO_JUDGE or not other or found >= LEAST_FAMILIARITY * expected:
        return []
    return [
        "The target shares few words with the source, as if it were in another language, so its labels are "
        "mostly guesses. Fit with the sentence encoder, which reads many languages."
    ]


def _unspaced_share(documents: list[str]) -> float:
    return _share([2 * len(UNSPACED.findall(own)) > len(LETTER.findall(own)) for own in documents])


def _has_enough_words(documents: list[str]) -> bool:
    """Words alone would often find nothing in names, codes or text without spaces."""
    are_few = [len(own.split()) < FEWEST_WORDS for own in documents]
    return max(_share(are_few), _unspaced_share(documents)) < FOREIGN_SHARE


def _encoders(column: str, is_foreign: bool, targets: Targets, wish: Wish) -> dict[str, Embedding]:
    small, large = (MULTILINGUAL, LARGE_MULTILINGUAL) if is_foreign else (ENGLISH, LARGE_ENGLISH)
    views = {"embedding": Embedding(small, column, backend="bert")}
    if wish.quality == "fast":
        return views
    views["large embedding"] = Embedding(large, column, backend="bert")
    question = with_options(wish.question, _by_size(targets))
    asked = {f"instructed {part}": Instructed(column=column, question=question, part=part) for part in PARTS}
    return views if is_foreign else views | asked


def _by_size(targets: Targets) -> list[object]:
    """The classes or tags, the commonest first."""
    if not len(targets.outputs):
        return []
    counts = flags(targets.values(targets.labels), targets.width).sum(axis=0)
    return list(targets.outputs[np.argsort(-counts, kind="stable")])


def _fetched(view: Embedding) -> Embedding:
    try:
        view.identity()
    except HubError as error:
        raise type(error)(
            f"The sentence encoder could not be fetched. {error} To fit without it, which usually costs "
            "several points of accuracy, use `embed=False`."
        ) from error
    return view


def _is_foreign(documents: list[str]) -> bool:
    """Many short documents could be in any language, so only those whose language is clear count."""
    guesses = list(map(_language_identifier().classify, filter(None, documents)))
    foreign = [language != "en" for language, chance in guesses if chance > 0.5]
    is_enough = sum(foreign) >= min(FEWEST_FOREIGN, FOREIGN_SHARE * len(guesses))
    return is_enough and _share(foreign) >= FOREIGN_SHARE


@cache
def _language_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / max(1, len(flags))
