"""From documents to the tokens that a network reads, in the same way on every device."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfr_dist.views.pretrained import Recipe

# No token is this long on average, so the rest of a document need not be split.
CHARACTERS_PER_TOKEN = 64


def load_tokenizer(path: Path, max_tokens: int) -> Any:
    from tokenizers import Tokenizer

    # Set in the file's own terms, which every version of the library reads.
    truncation = {"direction": "Right", "max_length": max_tokens, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # needed from version 1


def prompted(documents: Sequence[str], recipe: Recipe) -> list[str]:
    texts = [recipe.prompt + document[: CHARACTERS_PER_TOKEN * recipe.max_tokens] for document in documents]
    return [text.lower() for text in texts] if recipe.lower_case else texts
