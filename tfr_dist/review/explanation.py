"""Why a document has its label: the words that weigh most, and the nearest labelled documents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import regex

from tfr_dist.evaluation.report import one_line
from tfr_dist.kernels.formulas import Views
from tfr_dist.model.predictor import Predictor, is_empty
from tfr_dist.numerics.arrays import UNKNOWN, Array, stack_rows
from tfr_dist.problem.views import UNSPACED
from tfr_dist.review.batch import named_cell
from tfr_dist.review.state import ReviewState

MOST_WORDS, MOST_NEIGHBOURS, EXCERPT_LETTERS = 6, 5, 300
# Each word costs a reading of the document. An encoder is slow, so it tries fewer, by its cost.
MOST_TRIED, MOST_TRIED_BY_ENCODER, MOST_LETTERS = 500, 60, 20_000
LEAST_WEIGHT = 0.05  # of the heaviest word's
# Where no spaces part the words, two characters are about one.
WORD = regex.compile(rf"(?:{UNSPACED.pattern}){{1,2}}|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{M}}\p{{N}}_])+")

Measure = Callable[[Views], Array]


def explain(state: ReviewState, row: int, *, held_out: bool = False) -> dict[str, Any]:
    """With `held_out`, it explains the model's guess, whatever the row's answer."""
    batch, guess = state.batch, (state.held_out if held_out else state.guesses)[[row]]
    (document,), (direction, rival) = batch.documents(np.array([row])), guess.contrast(state.scores[row])
    words = defaultdict[str, float](float)
    for predictor, own, lead in () if batch.is_empty[row] else _readers(state, row, document):
        for weights in (_word_weights, _cell_weights):
            for word, weight in weights(predictor, own, document, partial(_falls, lead, direction)).items():
                words[word] += weight
    ranked = sorted(words.items(), key=lambda entry: -abs(entry[1]))
    heavy = [
        {"word": word, "weight": own} for word, own in ranked if abs(own) > LEAST_WEIGHT * abs(ranked[0][1])
    ]
    return {
        "id": batch.ids.iloc[row : row + 1].to_numpy(object, na_value=None)[0],
        "text": batch.joined(document, "\n\n"),
        "prediction": guess.brief(guess.values).tolist()[0],
        "confidence": float(guess.confidence[0]),
        "answered": bool(state.is_answered[row]),
        "runner_up": rival,
        "words_for": [own for own in heavy if words[str(own["word"])] > 0][:MOST_WORDS],
        "words_against": [own for own in heavy if words[str(own["word"])] < 0][:MOST_WORDS],
        "nearest": [] if batch.is_empty[row] else _nearest(state, row),
    }


def _readers(
    state: ReviewState, row: int, document: Mapping[str, str]
) -> Iterator[tuple[Predictor, Views, Measure]]:
    """Each model that read the row, with its vectors, and the scores that variants of those would give."""
    predictor, own = state.predictor, state.batch.corpus.vectors(state.batch.positions[[row]])

    def scores(features: Array) -> Array:
        return predictor.readout.scores(predictor.transformed(features))

    cascade = predictor.cascade
    if not (cascade and len(cascade.unsure(cascade.first.apply(own), is_empty(own)))):
        yield predictor, own, lambda views: scores(predictor.features(views))
        return
    theirs = {
        name: own[name]
        if encoder.view.reads == "vectors"
        else encoder.encode(_cells([document[encoder.view.column]]))
        for name, encoder in cascade.second.encoders.items()
    }

    def joined(views: Views, again: Views) -> Array:
        first, second = np.broadcast_arrays(cascade.first.apply(views), cascade.second.features(again))
        return scores(
            predictor.feature_map.apply(views)
            + cascade.joined(first, second, is_empty(own)) @ cascade.widening
        )

    yield predictor, own, partial(joined, again=theirs)
    yield cascade.second, theirs, partial(joined, own)


def _word_weights(
    predictor: Predictor, own: Views, document: Mapping[str, str], falls: Measure
) -> dict[str, float]:
    """By how much the label's lead falls when a word is left out. So it holds for any model."""
    # Boilerplate that lacked a word would no longer be skipped.
    texts = {
        name: encoder.legible(document[encoder.view.column][:MOST_LETTERS])
        for name, encoder in predictor.encoders.items()
        if encoder.view.reads_text
    }
    words = list(dict.fromkeys(word.lower() for text in texts.values() for word in WORD.findall(text)))[
        :MOST_TRIED
    ]
    if not words:
        return {}
    by_text = {text: [text, *_without_each(text, words)] for text in set(texts.values())}
    variants, first = {name: by_text[text] for name, text in texts.items()}, np.zeros(len(words) + 1, int)
    views, costly = {}, {}
    for name, encoder in predictor.encoders.items():
        if not encoder.view.reads_text:
            views[name] = own[name][first]
        elif encoder.view.cost:
            views[name], costly[name] = encoder.encode(_cells(variants[name][:1]))[first], encoder
        else:
            views[name] = encoder.encode(_cells(variants[name]))

    if costly:
        count = max(
            2 * MOST_WORDS, int(MOST_TRIED_BY_ENCODER / sum(own.view.cost for own in costly.values()))
        )
        # The cheap views say which words are worth it.
        tried = 1 + np.argsort(-np.abs(falls(views)), kind="stable")[:count]
        for name, encoder in costly.items():
            views[name][tried] = encoder.encode(_cells([variants[name][at] for at in tried]))
    return dict(zip(words, falls(views).tolist(), strict=True))


def _cell_weights(
    predictor: Predictor, own: Views, document: Mapping[str, str], falls: Measure
) -> dict[str, float]:
    """The same, when the cell of a category or a number is left empty."""
    weights = {}
    for name, encoder in predictor.encoders.items():
        if encoder.view.is_column and (cell := document.get(encoder.view.column)):
            views = {other: rows[[0, 0]] for other, rows in own.items()}
            views[name] = stack_rows([own[name], encoder.encode(_cells([""]))])
            weights[named_cell(encoder.view.column, cell)] = float(falls(views)[0])
    return weights


def _falls(scores: Measure, direction: Array, views: Views) -> Array:
    """Of the lead, from the first row to each of the others."""
    lead = scores(views) @ direction
    return lead[0] - lead[1:]


def _cells(texts: Sequence[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def _without_each(text: str, words: Sequence[str]) -> list[str]:
    pieces = regex.split(f"({WORD.pattern})", text)
    lowered = [piece.lower() for piece in pieces]
    return [
        "".join(piece for piece, own in zip(pieces, lowered, strict=True) if own != word) for word in words
    ]


def _nearest(state: ReviewState, row: int) -> list[dict[str, Any]]:
    """Among the source's rows, and the target's that have an answer."""
    batch, corpus = state.batch, state.batch.corpus
    labels: Array = np.r_[batch.targets.labels, np.full(corpus.bounds[-1] - corpus.n_source, UNKNOWN)]
    answered = state.is_answered & ~batch.is_empty
    labels[batch.positions[answered]] = state.answers[answered]
    labels[batch.positions[row]] = UNKNOWN
    likeness = batch.similarity.map_to(corpus.vectors(batch.positions[[row]]), np.ones((1, 1)))
    # The nearest row has the most in common with this one, less half of its own squared length.
    closeness = np.concatenate(
        [
            likeness.apply(views)[:, 0] - batch.similarity.squared_lengths(views) / 2
            for views in corpus.shards()
        ]
    )
    known = np.flatnonzero(labels != UNKNOWN)
    starts = corpus.n_source - batch.n_descriptions, corpus.n_source
    rows = known[np.argsort(-closeness[known], kind="stable")[:MOST_NEIGHBOURS]]
    return [
        {
            "from": ("source", "classes", "answers")[np.searchsorted(starts, near, "right")],
            "label": label,
            "text": (text := batch.joined(document, " | ")) and one_line(text, EXCERPT_LETTERS),
        }
        for near, label, document in zip(
            rows, state.targets.brief(labels[rows]).tolist(), corpus.texts(rows), strict=True
        )
    ]
