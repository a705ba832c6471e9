"""A generated corpus for the demo: support tickets about printers (source) and bicycles (target).

The two shops' customers describe the same three problems in different words. Only some tickets carry a cue
that both domains use, so a classifier trained on the source has to guess at the others. Their neighbours
in the target give them away, and that is what adaptation can use.
"""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SHARED_CUE_RATE = 0.6
DIGRESSION_RATE = 0.15  # tickets that also mention a problem of any class
COMPLAINTS_PER_TICKET = 3


@dataclass(frozen=True)
class Wording:
    """How one domain talks about one class. Any subject goes with any complaint."""

    subjects: tuple[str, ...]
    complaints: tuple[str, ...]


PRINTERS = {
    "billing": Wording(
        ("ink subscription", "monthly invoice", "annual plan", "office licence", "statement", "renewal"),
        ("lists extra pages", "doubled overnight", "includes unexplained tax", "ignores our coupon",
         "bills cancelled seats", "exceeds quoted rates"),
    ),
    "delivery": Wording(
        ("toner parcel", "cartridge box", "drum package", "label shipment", "refill carton", "envelope"),
        ("missed its courier", "went next door", "lacks tracking details", "sits at reception elsewhere",
         "got returned undelivered", "never left dispatch"),
    ),
    "fault": Wording(
        ("paper tray", "scanner lid", "print head", "duplex roller", "document feeder", "fuser"),
        ("jams constantly", "smears every sheet", "flashes error codes", "overheats quickly",
         "leaves grey streaks", "freezes during copying"),
    ),
}  # fmt: skip
BICYCLES = {
    "billing": Wording(
        ("lease instalment", "insurance premium", "deposit", "finance agreement", "workshop fee", "loan"),
        ("was debited twice", "carries surprise interest", "omits my voucher", "costs more than advertised",
         "overdrew my account", "adds hidden penalties"),
    ),
    "delivery": Wording(
        ("bike crate", "freight pallet", "helmet consignment", "container", "pannier order", "cargo load"),
        ("is held by customs", "reached another town", "remains in transit", "waits inside some depot",
         "vanished between warehouses", "skipped its collection slot"),
    ),
    "fault": Wording(
        ("rear brake", "chain", "front wheel", "gear lever", "pedal crank", "hub motor"),
        ("squeals downhill", "slips under pressure", "wobbles when riding", "rattles over bumps",
         "grinds while climbing", "snapped mid journey"),
    ),
}  # fmt: skip
SHARED_CUES = {
    "billing": ("Refund requested.", "Check this payment.", "Wrong price charged."),
    "delivery": ("Nothing has arrived.", "Shipping seems late.", "Confirm delivery date."),
    "fault": ("Something seems broken.", "Repair needed.", "It stopped working."),
}
GREETINGS = ("Hello.", "Good morning.", "Hi there.", "Dear team.")
FAREWELLS = ("Thanks.", "Please advise.", "Kind regards.", "Can you help?")


def write_demo_corpus(folder: Path, *, rows: int = 600, seed: int = 0) -> tuple[Path, Path]:
    """Write source.csv and target.csv, each with `rows` tickets, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(seed)
    source, target = folder / "source.csv", folder / "target.csv"
    for path, product, wordings in ((source, "printer", PRINTERS), (target, "bicycle", BICYCLES)):
        labels = generator.permutation(np.resize(list(wordings), rows)).tolist()
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "text", "label"])
            for number, label in enumerate(labels, start=1):
                writer.writerow([f"{product}-{number}", _ticket(label, wordings, generator), label])
    return source, target


def _ticket(label: str, wordings: Mapping[str, Wording], generator: np.random.Generator) -> str:
    sentences = [str(generator.choice(GREETINGS))]
    sentences += _complaints(wordings[label], COMPLAINTS_PER_TICKET, generator)
    if generator.random() < DIGRESSION_RATE:
        sentences += _complaints(wordings[generator.choice(list(wordings))], 1, generator)
    if generator.random() < SHARED_CUE_RATE:
        sentences.append(generator.choice(SHARED_CUES[label]))
    return " ".join([*sentences, generator.choice(FAREWELLS)])


def _complaints(wording: Wording, count: int, generator: np.random.Generator) -> list[str]:
    subjects = generator.choice(wording.subjects, count, replace=False)
    complaints = generator.choice(wording.complaints, count, replace=False)
    return [f"The {subject} {complaint}." for subject, complaint in zip(subjects, complaints, strict=True)]
