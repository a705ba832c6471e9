"""The views of a fit: those that the user gave, or those that suit the documents."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import regex

from tfr_dist.data.domain import EXCERPT_LETTERS, EXCERPTS_A_BATCH, RawColumn
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Table
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array
from tfr_dist.numerics.graphs import Neighbours, homophily
from tfr_dist.problem.plan import MOST_CHARACTER_BYTES, MOST_EMBEDDED_DOCUMENTS
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import View
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.hub import HubError
from tfr_dist.views.pretrained import ENGLISH, MULTILINGUAL
from tfr_dist.views.terms import Characters, Words
from tfr_dist.views.vectors import Vectors

# docs/reference/views.md or scale.md gives the reason for each of these.
FOREIGN_SHARE, FEWEST_FOREIGN = 0.2, 10
SHORT_LETTERS = EXCERPT_LETTERS
MOST_LETTERS = 1000
LEAST_FAMILIARITY = 0.4
FEWEST_WORDS_TO_JUDGE = 500
NEIGHBOURS, TOPICAL_HOMOPHILY = 5, 0.35

SCRIPTS_WITHOUT_SPACES = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
UNSPACED = regex.compile("|".join(rf"\p{{{script}}}" for script in SCRIPTS_WITHOUT_SPACES))
LETTER = regex.compile(r"\p{L}")
WORD = regex.compile(rf"{UNSPACED.pattern}|[\p{{L}}\p{{M}}]+")
TERM = regex.compile(rf"{UNSPACED.pattern}|[\p{{L}}\p{{M}}][\p{{L}}\p{{M}}\d]*")


def resolve_views(given: object, table: Table, reserved: Collection[str] = RESERVED) -> dict[str, View]:
    """With every column named."""
    if given is None:
        given = (
            {"words": Words(usual_text_column(table, reserved))}
            if holds_text(table, reserved)
            else {"features": Vectors()}
        )
    if not (isinstance(given, Mapping) and given and all(isinstance(view, View) for view in given.values())):
        raise InputError(f'views must map names to views, such as {{"words": Words()}}, not {given!r}.')
    return {str(name): view.resolved(table, reserved) for name, view in given.items()}


def usual_text_column(table: Table, reserved: Collection[str]) -> str:
    return table.only_text_column(reserved) or TEXT_COLUMN


def holds_text(table: Table, reserved: Collection[str]) -> bool:
    return table.find(TEXT_COLUMN) is not None or "text" in table.columns_except(reserved).values()


@dataclass(frozen=True)
class Choice:
    """Views chosen for documents."""

    views: dict[str, View]
    sampled: dict[str, View] = field(default_factory=dict)  # too slow for every row
    notes: list[str] = field(default_factory=list)

    def portable(self, workspace: Workspace) -> "Choice":
        """For a fit whose driver is a worker."""
        views, sampled = (
            {name: view.portable(workspace) for name, view in own.items()}
            for own in (self.views, self.sampled)
        )
        return Choice(views, sampled, self.notes)


def choose_views(columns: Mapping[str, RawColumn], labels: Array, embed: bool | str) -> Choice:
    """`columns` are by their names in the table. `labels` are the source's, and `embed` is TFR's."""
    choice = Choice({})
    for name, column in columns.items():
        prefix = "" if len(columns) == 1 else f"{name} "
        sides = [list(domain.excerpts(column.view).values()) for domain in column.domains]
        for kind, view in _term_views(name, column, sides).items():
            choice.views[prefix + kind] = view
        if embed is not False and any(map(any, sides)):
            view = _embedding(name, sides)
            in_full = embed is True or view.cost * _count_distinct(column) <= MOST_EMBEDDED_DOCUMENTS
            (choice.views if in_full else choice.sampled)[f"{prefix}embedding"] = view
        if embed is False:
            if f"{prefix}characters" not in choice.views and _are_topics(column, labels):
                choice.views[f"{prefix}words"] = Words(name)
            choice.notes.extend(_vocabulary_notes(sides[0], sides[-1]))
    return choice


def _count_distinct(column: RawColumn) -> int:
    """Copies and empty rows cost the encoder nothing."""
    return sum(len(np.unique(domain.digests)) for domain in column.domains)


def _term_views(name: str, column: RawColumn, sides: Sequence[list[str]]) -> dict[str, View]:
    unspaced = [_share(list(map(_lacks_spaces, side))) for side in sides]
    views: dict[str, View] = {} if min(unspaced) > 1 - FOREIGN_SHARE else {"words": Words(name, ngrams=2)}
    is_small = min(column.n_bytes, MOST_LETTERS * len(column)) <= MOST_CHARACTER_BYTES
    is_short = any(_share([len(start) < SHORT_LETTERS for start in side]) > 0.5 for side in sides)
    if (is_short and is_small) or max(unspaced) >= FOREIGN_SHARE:
        views["characters"] = Characters(name, max_letters=MOST_LETTERS)
    return views


def _are_topics(column: RawColumn, labels: Array) -> bool:
    """Whether documents with like words share a label. Word pairs then only blur which are near."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    excerpts = column.domains[0].excerpts(column.view, EXCERPTS_A_BATCH)
    words = [TERM.findall(start.lower()) for start in excerpts.values()]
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


def _lacks_spaces(document: str) -> bool:
    return 2 * len(UNSPACED.findall(document)) > len(LETTER.findall(document))


def _embedding(column: str, sides: Sequence[list[str]]) -> Embedding:
    view = Embedding(MULTILINGUAL if any(map(_is_foreign, sides)) else ENGLISH, column, backend="bert")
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
