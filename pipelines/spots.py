"""Spot checks: small seeded fits, one for each route through the package, whose labels the results store."""

import base64
import warnings
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from pipelines.datasets import load_job_side
from pipelines.descriptions import DESCRIPTIONS
from pipelines.faces import face_splits
from pipelines.mkl.problems import load_sonar
from pipelines.records import Record
from pipelines.scores import fitted
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, MKLClassifier, PaperTFR, Review, TFRRegressor, TFRTagger, TFRWarning
from tfr_dist.baselines import JDA, TCA
from tfr_dist.kernels import Gaussian, Linear

MOST_CHANGED = 0.005
# Of a mean confidence, or an end of an interval.
MOST_MOVED = 0.02
# The quantised encoder rounds otherwise on another processor, which can swap two classes this close.
NEAR_TIE = 0.1
NOT_COMPARED = 0


def outcome(labels: Iterable[object], is_tied: Any = False, **facts: Any) -> Record:
    """A label is stored as two bytes of its checksum."""
    codes = np.array([1 + zlib.crc32(str(label).encode()) % 0xFFFF for label in labels])
    packed = zlib.compress(np.where(is_tied, NOT_COMPARED, codes).astype("<u2").tobytes(), 9)
    figures = {name: round(float(own), 4) for name, own in facts.items() if not isinstance(own, str)}
    return facts | figures | {"labels": base64.b64encode(packed).decode()}


def _codes(found: Record) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(found["labels"])), "<u2")


def difference(stored: Record, found: Record) -> str | None:
    """In words, unless the two agree as well as two machines would."""
    before, now = _codes(stored), _codes(found)
    if len(before) != len(now) or stored.keys() != found.keys():
        return "is another check than the stored one"
    changed = np.mean((before != now) & (before != NOT_COMPARED) & (now != NOT_COMPARED))
    if changed > MOST_CHANGED:
        return f"changed {changed:.1%} of its labels"
    for name, own in found.items():
        if name != "labels" and (
            own != stored[name] if isinstance(own, str) else abs(own - stored[name]) > MOST_MOVED
        ):
            return f"changed its {name} from {stored[name]} to {own}"
    return None


def _task(suite: str, name: str, rows: int | None = None) -> Task:
    task = next(own for own in SUITES[suite]() if own.name.startswith(name))
    sides = ("source", "source_labels", "target", "target_labels")
    return replace(task, **{side: getattr(task, side)[:rows] for side in sides})


def _classes(suite: str, name: str, **settings: Any) -> Record:
    task = _task(suite, name)
    model = fitted(task, settings)
    second, first = np.sort(model.target_proba_)[:, -2:].T
    is_tied = task.is_text and "embed" not in settings and first - second < NEAR_TIE
    return outcome(model.transduction_, is_tied, adaptation=model.adaptation_, confidence=first.mean())


def _tags() -> Record:
    source, target = (load_job_side("nlupp_multilabel", domain) for domain in ("banking", "hotels"))
    inputs = source["text"].tolist(), source["label"].str.split(";").tolist(), target["text"].tolist()
    tags = TFRTagger(embed=False).fit(*inputs, report=False).transduction_
    return outcome(";".join(sorted(own)) for own in tags)


def _ratings() -> Record:
    """To the nearest half star."""
    task = _task("work", "star_ratings")
    inputs = task.source, task.source_labels.astype(float), task.target
    return outcome(
        np.rint(2 * TFRRegressor(embed=False).fit(*inputs, report=False).transduction_).astype(int)
    )


def _answered(*, is_audit: bool) -> Record:
    task = _task("work", "airline_sentiment", 600)
    review = Review(fitted(task, {"embed": False}), task.source, task.source_labels, task.target)
    asked = review.audit(100, seed=0) if is_audit else review.to_check().head(20)
    review.answer({row: task.target_labels[row] for row in asked["id"]})
    ends = {end: review.estimates()["accuracy"][end] for end in ("low", "high") if is_audit}
    return outcome(review.predictions()["prediction"], **ends)


def _described() -> Record:
    task = _task("work", "airline_complaints", 500)
    classes = DESCRIPTIONS["airline_complaints"]
    return outcome(TFR(embed=False).fit(task.target, classes=classes, report=False).transduction_)


def _with_opinions() -> Record:
    task = _task("wide", "hint3_curekart", 400)
    inputs, opinions = (
        (task.source, task.source_labels, task.target),
        dict(enumerate(task.target_labels[:80])),
    )
    return outcome(TFR(embed=False).fit(*inputs, opinions=opinions, other="none", report=False).transduction_)


def _method(model: Any) -> Record:
    task = _task("office", "webcam > dslr")
    return outcome(model.fit(task.source, task.source_labels, task.target, report=False).transduction_)


def _faces() -> Record:
    split = next(face_splits(0))
    embed = fitted(split.task, {"embedding": "metric"}).transform
    nearest = KNeighborsClassifier(1).fit(embed(split.task.target), split.task.target_labels)
    return outcome(nearest.predict(embed(split.test)))


def _svm() -> Record:
    rows, labels = load_sonar()
    # At its default tolerance, where an SVM stops depends on how the processor rounds.
    return outcome(
        MKLClassifier([Linear(), Gaussian(1)], tol=1e-7).fit(rows[::2], labels[::2]).predict(rows[1::2])
    )


_terms = partial(_classes, embed=False)
SPOTS: dict[str, Callable[[], Record]] = {
    "tweets": partial(_classes, "work", "airline_sentiment"),
    "comments": partial(_classes, "work", "youtube_spam"),
    "many classes": partial(_classes, "wide", "hint3_curekart"),
    "small source": partial(_classes, "small-source", "airline_sentiment"),
    "topics": partial(_classes, "newsgroups-small", "comp vs rec"),
    "tweets by terms": partial(_terms, "work", "airline_complaints"),
    "reviews by terms": partial(_terms, "amazon-skewed", "books > dvd"),
    "topics by terms": partial(_terms, "newsgroups-small", "comp vs rec", form="tiles"),
    "skewed topics by terms": partial(_terms, "newsgroups-skewed", "comp vs rec"),
    "approximate graph": partial(
        _terms, "newsgroups-small", "comp vs rec", form="landmarks", graph="approximate"
    ),
    "long tail": partial(_terms, "harms", "long tail, 12"),
    "one class": partial(_terms, "harms", "one class, comp"),
    "sparse numbers": partial(_classes, "reuters", "orgs vs people"),
    "dense numbers": partial(_classes, "office", "amazon > webcam"),
    "landmarks": partial(_classes, "office", "amazon > webcam", form="landmarks", n_landmarks=300),
    "tags": _tags,
    "ratings": _ratings,
    "answers": partial(_answered, is_audit=False),
    "audit": partial(_answered, is_audit=True),
    "descriptions": _described,
    "opinions": _with_opinions,
    "faces": _faces,
    "jda": lambda: _method(JDA(n_components=30)),
    "tca": lambda: _method(TCA(n_components=30)),
    "paper": lambda: _method(PaperTFR()),
    "svm": _svm,
}

# By the start of a suite's name: the checks that it always has, and those that the encoder adds.
OF_SUITES = {
    "work": (["tweets by terms"], ["tweets", "comments"]),
    "wide": (["tweets by terms"], ["many classes"]),
    "languages": (["tweets by terms", "topics by terms"], ["many classes"]),
    "harms": (["long tail", "one class"], ["tweets"]),
    "no-shift": (["long tail", "skewed topics by terms"], ["topics"]),
    "small-source": (["long tail"], ["small source"]),
    "newsgroups": (["topics by terms", "skewed topics by terms"], ["topics"]),
    "amazon": (["reviews by terms"], ["tweets"]),
    "reviews": (["reviews by terms", "approximate graph"], ["tweets"]),
    "reuters": (["sparse numbers"], []),
    "office": (["dense numbers"], []),
    "digits": (["sparse numbers", "dense numbers"], []),
}
# By the start of a command. A table that has none is a dated observation, and is never stale.
OF_SCRIPTS = {
    "answers": ["tweets", "answers"],
    "audits": ["tweets", "audit"],
    "constants": ["tweets", "comments", "topics"],
    "evidence": ["tweets", "descriptions", "opinions", "answers"],
    "example": ["tweets", "answers", "audit"],
    "faces": ["faces"],
    "lasting": ["tweets", "answers", "audit"],
    "mkl table": ["svm"],
    "mkl web-accuracy": ["svm"],
    "paper convergence": ["paper", "sparse numbers"],
    "paper faces": ["paper", "jda", "tca", "faces"],
    "paper table --suites newsgroups": ["paper", "jda", "tca", "topics by terms"],
    "paper table": ["paper", "jda", "tca", "sparse numbers"],
    "peers": ["jda", "tca"],
    "sweep_benchmark choice": ["topics by terms", "reviews by terms"],
    "views": ["topics by terms", "reviews by terms"],
    "whole_rows": ["tweets", "topics"],
    "wider --no-embed": ["tags", "ratings", "answers", "audit"],
    "wider": ["tweets", "tags", "ratings", "answers", "audit"],
    **{timing: [] for timing in ("mkl large", "mkl speed", "sweep_benchmark speed", "timings")},
}


def of_suite(suite: str, settings: dict[str, Any]) -> list[str]:
    always, with_encoder = _entry(OF_SUITES, suite)
    forced = ["landmarks", "approximate graph"] if settings.get("form") == "landmarks" else []
    return always + ([] if settings.get("embed") is False else with_encoder) + forced


def of_script(command: str) -> list[str]:
    return _entry(OF_SCRIPTS, command)


def _entry(table: dict[str, Any], name: str) -> Any:
    for start, entry in table.items():
        if name.startswith(start):
            return entry
    raise LookupError(f"Name the spot checks of {name!r} in pipelines/spots.py.")


def run(name: str) -> Record:
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        return SPOTS[name]()
