"""The states of an instruction-tuned model that is asked a question about each document, as a view."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from tfr_dist.data.passages import end_of_start
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, unit_length
from tfr_dist.settings import require_choice
from tfr_dist.views.base import stored
from tfr_dist.views.embedding import Embedding
from tfr_dist.views.pretrained import INSTRUCTED, USUAL_TOKENS, ModelFiles, find_files

PARTS = ("encoder", "decoder")
USUAL_QUESTION = "Which label fits this text?"
MOST_OPTIONS, MOST_OPTION_LETTERS, MOST_QUESTION_LETTERS = 12, 40, 300
START_SHARE = 0.75  # of the tokens that are read of a long document. The others are its last


@stored
@dataclass(frozen=True)
class Instructed(Embedding):
    """A Flan-T5 reads the document, then the question. Its reply is never written."""

    model: str = INSTRUCTED
    _: KW_ONLY
    question: str = USUAL_QUESTION
    part: str = "decoder"  # its state before the first word of the reply, or the mean of the encoder's states

    n_parts = len(PARTS)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("`part`", self.part, PARTS)

    @property
    def is_always_weighted(self) -> bool:
        """A question may suit the classes badly, and most of many classes are not among its options."""
        return False

    def describe(self) -> str:
        return f"the instruction-tuned model {self.model}"

    def files(self) -> ModelFiles:
        return find_files(self.model, self.revision or None, "t5")

    def passages(self, document: str, tokens: int) -> list[tuple[str, float]]:
        tokens = self.max_tokens or USUAL_TOKENS
        if not (text := self.plain(document, tokens).strip()):
            return []
        if (letters := end_of_start(text, tokens)) < len(text):
            start = round(START_SHARE * letters)
            text = f"{text[:start]} ... {text[start - letters :]}"
        return [(f"{text}\n\n{self.question}", 1)]

    def taken(self, vectors: Array) -> Array:
        return unit_length(np.split(vectors, self.n_parts, axis=1)[PARTS.index(self.part)])

    @property
    def _reading(self) -> object:
        return super()._reading, self.max_tokens, self.question


def require_question(name: str, question: object) -> None:
    if not (isinstance(question, str) and 0 < len(question.strip()) <= MOST_QUESTION_LETTERS):
        raise InputError(f"`{name}` must be a line of text, of up to {MOST_QUESTION_LETTERS} characters.")


def with_options(question: str | None, names: Sequence[object]) -> str:
    """As Flan-T5's training put it. The commonest classes come first in `names`."""
    options = sorted(str(name).replace("_", " ")[:MOST_OPTION_LETTERS] for name in names[:MOST_OPTIONS])
    return (question or USUAL_QUESTION).strip() + (f"\nOPTIONS: {', '.join(options)}" if options else "")
