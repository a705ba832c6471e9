"""Real models against sentence-transformers, and that library as a backend."""

import os
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.hub import new_process
from tfr_dist import TFR, InputError, load
from tfr_dist.numerics.arrays import unit_length
from tfr_dist.views import network
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder
from tfr_dist.views.instructed import PARTS, Instructed
from tfr_dist.views.pretrained import ENGLISH, LIBRARY, MULTILINGUAL, has_library

pytestmark = pytest.mark.slow
TEXTS = [
    "My parcel never arrived.",
    "  The DELIVERY is missing \t\n",
    "Die Lieferung ist nie angekommen, schöne Grüße",
    "包裹一直没有送到。",
    "पार्सल नहीं आया 😞",
    "Owls hunt at night, and sleep by day. " * 60,
]


@pytest.fixture(autouse=True)
def library(real_encoders):
    if not has_library():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "The sentence-transformers extra is not installed"
        )
    import sentence_transformers

    return sentence_transformers


def encoder_of(model, **settings):
    """The library reads only a document's start."""
    return EmbeddingEncoder.of(Embedding(model, excerpts=0, **settings))


@cache
def oracle(library, name, prompt, limit):
    model = library.SentenceTransformer(name, device="cpu")
    model.max_seq_length = limit
    return model.encode(TEXTS, prompt=prompt, normalize_embeddings=True)


@pytest.mark.parametrize(("quantise", "least"), [(False, 0.99999), (True, 0.98)])
@pytest.mark.parametrize(("name", "prompt"), [(ENGLISH, "query: "), (MULTILINGUAL, "")])
def test_a_built_graph_matches_the_library(name, prompt, quantise, least, library):
    rows = encoder_of(name, backend="bert", quantise=quantise).embed(TEXTS)
    assert (rows * oracle(library, name, prompt, 128)).sum(axis=1).min() > least


def test_the_library_as_a_backend_gets_the_prompt_and_length(library):
    rows = encoder_of(ENGLISH, backend=LIBRARY).embed(TEXTS)
    assert_allclose(rows, oracle(library, ENGLISH, "query: ", 128), atol=1e-5)


def t5_states(folder, ids):
    import torch
    from transformers import T5ForConditionalGeneration

    model, start = T5ForConditionalGeneration.from_pretrained(folder).eval(), torch.tensor([[0]])
    with torch.no_grad():
        outputs = (
            model(torch.tensor([own]), decoder_input_ids=start, output_hidden_states=True) for own in ids
        )
        states = [
            (own.encoder_last_hidden_state[0].mean(0), own.decoder_hidden_states[-1][0, 0]) for own in outputs
        ]
    return [unit_length(np.array([own.numpy() for own in part])) for part in zip(*states, strict=True)]


@pytest.mark.parametrize(("quantise", "least"), [(False, 0.9999), (True, 0.97)])
def test_the_instructed_model_s_graph_matches_transformers(quantise, least):
    views = [
        Instructed("google/flan-t5-small", part=part, quantise=quantise, max_tokens=300) for part in PARTS
    ]
    encoders = list(map(EmbeddingEncoder.of, views))
    tokenizer, texts = encoders[0].network().loaded().tokenizer, [*TEXTS[:3], TEXTS[-1]]
    ids = [tokenizer.encode(text).ids for ((text, _),) in encoders[0].passages(texts)]
    assert len(ids[-1]) > 300  # so that the longest distances count
    for encoder, expected in zip(encoders, t5_states(views[0].files().folder, ids), strict=True):
        assert (encoder.embed(texts) * expected).sum(axis=1).min() > least


def write_model(library, folder, kind, dense=False):
    """A tiny random model, in the library's own layout of today."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<s>", "<pad>", "<unk>", *sorted({word for text in TEXTS for word in text.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(
        folder / "base"
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(words), pad_token_id=1, initializer_range=0.3, **sizes
    )
    transformers.AutoModel.from_config(config).save_pretrained(folder / "base")
    model = library.SentenceTransformer(str(folder / "base"), device="cpu")
    model.max_seq_length = 40
    if dense:
        from sentence_transformers.models import Dense

        model.append(Dense(16, 5))
    model.save(str(folder / "model"), create_model_card=False)
    return model.encode(TEXTS, normalize_embeddings=True)


@pytest.mark.parametrize(
    ("kind", "dense", "backend"),
    [
        ("bert", False, "bert"),
        ("xlm-roberta", False, "bert"),
        ("mpnet", False, LIBRARY),
        ("bert", True, LIBRARY),
    ],
)
def test_what_the_library_saves_runs_as_it_does_there(kind, dense, backend, library, tmp_path):
    expected = write_model(library, tmp_path, kind, dense)
    encoder = encoder_of(tmp_path / "model", quantise=False)
    assert (encoder.recipe.backend, encoder.recipe.max_tokens) == (backend, 40)
    assert_allclose(encoder.embed(TEXTS), expected, atol=1e-5)


def test_a_library_model_is_saved_runs_offline_and_travels(library, hub, tmp_path, monkeypatch):
    expected = write_model(library, tmp_path, "mpnet", dense=True)
    commit = hub.publish("acme/net", tmp_path / "model")
    TFR(views={"e": Embedding("acme/net", excerpts=0)}).fit(TEXTS, [0, 1] * 3, TEXTS).save(
        tmp_path / "model.tfr"
    )
    hub.faults["/"] = (503,)
    new_process()
    encoder = load(tmp_path / "model.tfr").predictor_.encoders["e"]
    travelling = encoder.portable()
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    network._load.cache_clear()
    (tmp_path / "hub").rename(tmp_path / "gone")
    assert encoder.revision == commit
    assert_allclose(travelling.embed(TEXTS), expected, atol=1e-5)


def test_the_library_takes_no_pooling(library, tmp_path):
    write_model(library, tmp_path, "mpnet")
    with pytest.raises(InputError, match="takes no `pooling`"):
        encoder_of(tmp_path / "model", pooling="cls")
