"""How a document was typeset changes neither the views that are chosen nor its label."""

import unicodedata

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.fixtures.make import FIXTURES
from tests.fixtures.problems import documents
from tfr_dist import TFR, load
from tfr_dist.data.identity import normalised
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.problem.views import Wish
from tfr_dist.runs.keeping import inputs_digest
from tfr_dist.runtime.workspace import open_workspace

TEXT = documents()
SOURCE, TARGET = ([f'it\'s "fine" -\n{text}...' for text in side] for side in (TEXT.Xs, TEXT.Xt))
SWAPS = {
    " ": "\u00a0",
    "'": "\u2019",
    '"': "\u201d",
    "-": "\u2013",
    "\n": "\r\n",
    "fi": "\ufb01",
    "...": "\u2026",
}


def typeset(text):
    for plain, variant in (SWAPS | {"ar": "a\u00adr", "et": "e\u200bt", "1": "\uff11"}).items():
        text = text.replace(plain, variant)
    return "\ufeff" + unicodedata.normalize("NFD", text)


def read(source, target):
    with open_workspace(None) as workspace:
        return read_arguments(workspace, None, source, TEXT.ys[: len(source)], target, None, None)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("a\u202fb\u3000c\u2009d\u2028e\rf", "a b c d\ne\nf"),
        ("don\u00b4t \u201eso\u201c \u00abso\u00bb", 'don\'t "so" "so"'),
        ("e\u200d\u0301 \u200e\u2764\ufe0f", "é \u2764"),
        ("Acme\u2122 \u00bd x\ufe58y", "Acme(TM) 1/2 x-y"),
        ("Straße  हिन्दी\t東京", "Straße  हिन्दी\t東京"),
    ],
)
def test_variants_get_one_spelling(typed, plain):
    assert normalised(typed) == normalised(plain) == plain


def test_a_default_fit_and_its_predictions_are_the_same():
    # A copy and an empty document must be known as such in either spelling.
    plain = TFR().fit(SOURCE, TEXT.ys, [*TARGET, TARGET[0], ""])
    varied = TFR().fit(list(map(typeset, SOURCE)), TEXT.ys, [*map(typeset, TARGET), TARGET[0], "\u200b"])
    assert list(plain.views_) == list(varied.views_) == ["words", "characters", "embedding"]
    assert_array_equal(varied.target_proba_, plain.target_proba_)
    assert_array_equal(plain.predict_proba(list(map(typeset, TARGET))), plain.predict_proba(TARGET))


def test_invisible_characters_do_not_make_short_documents_long():
    padded = [["\u200b".join(text) + 300 * "\u2060" for text in side] for side in (SOURCE, TARGET)]
    assert "characters" in read(*padded).choose_views(Wish(embed=False)).views


@pytest.mark.parametrize("name", ["text", "characters", "embedding"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_model_still_reads_text_as_it_was_typed(version, name, tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES / f"format-{version}")
    load(f"{name}.tfr").save(tmp_path / "again.tfr")
    for encoder in load(tmp_path / "again.tfr").predictor_.encoders.values():
        rows = encoder.encode(pa.array([TEXT.Xt[0], "\u00ad".join(TEXT.Xt[0])]))
        assert abs(rows[[0]] - rows[[1]]).max() > 0.01


def test_run_folders_keep_the_digest_of_their_inputs():
    assert inputs_digest(read(list(map(typeset, SOURCE)), ["a\u00a0b"])) == "a22c831be717f9435a4a"
