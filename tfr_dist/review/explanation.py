"""Why a document has its label: the words that weigh most, and the nearest labelled documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import regex

from tfr_dist.evaluation.report import one_line
from tfr_dist.numerics.arrays import UNKNOWN, Array
from tfr_dist.review.correction import similarity_map
from tfr_dist.review.standing import Standing
from tfr_dist.review.start import joined
from tfr_dist.views.defaults import UNSPACED
from tfr_dist.views.embedding import Embedding

MOST_WORDS, MOST_NEIGHBOURS, EXCERPT_LETTERS = 6, 5, 300
# Each word costs a reading of the document. An encoder is slow, and reads only the start anyway.
MOST_TRIED, MOST_TRIED_BY_ENCODER, MOST_LETTERS = 500, 60, 20_000
LEAST_WEIGHT = 0.05  # of the heaviest word's
# Where no spaces part the words, two characters are about one.
WORD = regex.compile(rf"(?:{UNSPACED.pattern}){{1,2}}|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{M}}\p{{N}}_])+")


def explain(standing: Standing, row: int, *, held_out: bool = False) -> dict[str, Any]:
    """With `held_out`, it explains the model's guess, whatever the row's answer."""
    probabilities = (standing.audit if held_out else standing).probabilities[row]
    start, classes = standing.start, standing.start.classes.tolist()
    label, (document,) = int(probabilities.argmax()), start.documents(np.array([row]))
    rival = next(int(own) for own in np.argsort(-standing.scores[row], kind="stable") if own != label)
    words = {} if start.is_empty[row] else _word_weights(standing, row, document, label, rival)
    ranked = sorted(words.items(), key=lambda entry: -abs(entry[1]))
    heavy = [
        {"word": word, "weight": own} for word, own in ranked if abs(own) > LEAST_WEIGHT * abs(ranked[0][1])
    ]
    return {
        "id": start.ids.iloc[row : row + 1].to_numpy(object, na_value=None)[0],
        "text": joined(document, "\n\n"),
        "prediction": classes[label],
        "confidence": float(probabilities[label]),
        "answered": bool(standing.is_answered[row]),
        "runner_up": classes[rival],
        "words_for": [own for own in heavy if words[str(own["word"])] > 0][:MOST_WORDS],
        "words_against": [own for own in heavy if words[str(own["word"])] < 0][:MOST_WORDS],
        "nearest": [] if start.is_empty[row] else _nearest(standing, row),
    }


def _word_weights(
    standing: Standing, row: int, document: Mapping[str, str], label: int, rival: int
) -> dict[str, float]:
    """By how much the label's lead falls when a word is left out. So it holds for any model."""
    texts = {column: text[:MOST_LETTERS] for column, text in document.items()}
    words = list(dict.fromkeys(word.lower() for text in texts.values() for word in WORD.findall(text)))[
        :MOST_TRIED
    ]
    if not words:
        return {}
    variants = {column: [text, *_without_each(text, words)] for column, text in texts.items()}
    predictor, views = standing.predictor, {}
    for name, encoder in predictor.encoders.items():
        if not encoder.view.reads_text:
            views[name] = standing.start.corpus.vectors(standing.start.positions[[row] * (len(words) + 1)])[
                name
            ]
            continue
        own = variants[encoder.view.column]
        if isinstance(encoder.view, Embedding):
            own = [text if at <= MOST_TRIED_BY_ENCODER else own[0] for at, text in enumerate(own)]
        views[name] = encoder.encode(pa.array(own, pa.large_string()))
    scores = predictor.readout.scores(predictor.features(views))
    lead = scores[:, label] - scores[:, rival]
    return dict(zip(words, (lead[0] - lead[1:]).tolist(), strict=True))


def _without_each(text: str, words: Sequence[str]) -> list[str]:
    pieces = regex.split(f"({WORD.pattern})", text)
    lowered = [piece.lower() for piece in pieces]
    return [
        "".join(piece for piece, own in zip(pieces, lowered, strict=True) if own != word) for word in words
    ]


def _nearest(standing: Standing, row: int) -> list[dict[str, Any]]:
    """Among the source's rows, and the target's that have an answer."""
    start, corpus = standing.start, standing.start.corpus
    labels: Array = np.r_[start.labels, np.full(corpus.bounds[-1] - corpus.n_source, UNKNOWN)]
    answered = standing.is_answered & ~start.is_empty
    labels[start.positions[answered]] = standing.answers[answered]
    labels[start.positions[row]] = UNKNOWN
    likeness = similarity_map(corpus, corpus.vectors(start.positions[[row]]), np.ones((1, 1)))
    # The nearest row has the most in common with this one, less half of its own squared length.
    closeness = np.concatenate(
        [likeness.apply(views)[:, 0] - corpus.squared_lengths(views) / 2 for views in corpus.shards()]
    )
    known = np.flatnonzero(labels != UNKNOWN)
    rows = known[np.argsort(-closeness[known], kind="stable")[:MOST_NEIGHBOURS]]
    return [
        {
            "from": "source" if near < corpus.n_source else "answers",
            "label": start.classes.tolist()[labels[near]],
            "text": (text := joined(document, " | ")) and one_line(text, EXCERPT_LETTERS),
        }
        for near, document in zip(rows, corpus.texts(rows), strict=True)
    ]
