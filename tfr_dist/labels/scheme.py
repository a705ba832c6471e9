"""What the user says of the labels: what they mean, which to rename or drop, and "none of these"."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tfr_dist.data.table import listed
from tfr_dist.errors import InputError
from tfr_dist.labels.base import MAX_CLASSES, Targets, is_labelled
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.spelling import DECORATION, finder, is_placeholder, loosely, nearest
from tfr_dist.labels.tags import Tags, join_tags, split_tags
from tfr_dist.numerics.arrays import UNKNOWN, Array

LONGEST_DESCRIPTION = 2000  # letters
FEWEST_OPINIONS, MANY_OPINIONS = 3, 100


@dataclass(frozen=True)
class Scheme:
    descriptions: Mapping[Any, str] = field(default_factory=dict)  # by class; "" for a name alone
    other: Any = None  # the class of the documents that fit no other
    renamed: Mapping[str, Any] = field(default_factory=dict)  # by the old label; None drops it

    @classmethod
    def of(
        cls,
        classes: Any = None,
        other: object = None,
        renamed: Mapping[Any, Any] | None = None,
        dropped: Collection[object] = (),
    ) -> Self:
        """From the arguments of `fit`."""
        if not isinstance(renamed or {}, Mapping):
            raise InputError("`map` must be a dictionary from old labels to new ones.")
        changes = {str(old): new for old, new in (renamed or {}).items()}
        if not is_labelled(np.fromiter([*changes.values(), *[other] * (other is not None)], object)).all():
            raise InputError("`map` and `other` need a name for the label. To remove one, use `drop`.")
        for label in map(str, [dropped] if isinstance(dropped, str) else dropped):
            if changes.setdefault(label, None) is not None:
                raise InputError(f"The label {label!r} is given to both `map` and `drop`. Choose one.")
        return cls({} if classes is None else described(_pairs(classes), "`classes`"), other, changes)

    def stored(self) -> dict[str, Any]:
        """For a model's attributes."""
        return {} if self == Scheme() else {"scheme_": asdict(self)}

    @classmethod
    def recalled(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(**attributes.get("scheme_", {}))

    def with_classes_of(self, opinions: Iterable[object]) -> Self:
        """For a fit that has nothing else to name them. Each is spelled as most of its opinions are."""
        names, counts = dict[str, object](), Counter[str]()
        for label, count in pd.Series([*opinions], dtype=object).value_counts().items():
            if (key := loosely(str(label).strip(DECORATION))) and not is_placeholder(label):
                names.setdefault(key, label.strip() if isinstance(label, str) else label)
                counts[key] += count
        # Among many, a label that hardly recurs is a stray reply.
        least = FEWEST_OPINIONS if counts.total() >= MANY_OPINIONS else 1
        if names and max(counts.values()) < least:
            raise InputError("No label of `opinions` recurs. Is it the right column? If so, give `classes`.")
        pairs = [(own, "") for key, own in names.items() if counts[key] >= least]
        return replace(self, descriptions=described(pairs, "`opinions`"))

    def spelled_like(self, labels: Array, kind: type[Targets]) -> Self:
        """A new name that spells a label which stays, or an earlier new name, is that one."""
        if not self.renamed or labels.ndim > 1:
            return self
        names, renamed = [own for own in self._known(labels, kind) if self._place(own) == UNKNOWN], {}
        for old, new in self.renamed.items():
            if isinstance(new, str):
                names += [new] * (finder(names)(new) == UNKNOWN)
                new = own if isinstance(own := names[finder(names)(new)], str) else new
            renamed[old] = new
        return replace(self, renamed=renamed)

    def _known(self, labels: Array, kind: type[Targets]) -> list[Any]:
        cells = labels[kind.is_labelled(labels)]
        found = (tag for cell in cells for tag in split_tags(cell)) if kind is Tags else pd.unique(cells)
        return list(dict.fromkeys([*found, *self.descriptions]))

    def require_suited(self, kind: type[Targets]) -> None:
        if kind is not Classes and (self.descriptions or self.other is not None):
            raise InputError(f"`classes` and `other` are for one class a row, not for `task='{kind.task}'`.")

    def require_known(self, labels: Array, kind: type[Targets]) -> None:
        """A label to be renamed that no row has is a slip."""
        if not self.renamed:
            return
        if labels.ndim > 1:
            raise InputError("`map` and `drop` need tags that have names, and not a matrix.")
        known = list(map(str, self._known(labels, kind)))
        for at in sorted(set(range(len(self.renamed))) - set(map(self._place, known))):
            old, new = [*self.renamed.items()][at]
            near = nearest(old, known)
            raise InputError(
                f"`{'drop' if new is None else 'map'}` names the label {old!r}, which is none of "
                f"{listed(known)}.{f' Did you mean {near!r}?' if near else ''}"
            )

    @cached_property
    def _place(self) -> Any:
        return finder(self.renamed)

    def name_for(self, label: object) -> object:
        """None if it is dropped."""
        return label if (at := self._place(label)) == UNKNOWN else [*self.renamed.values()][at]

    def relabelled(self, labels: Array, kind: type[Targets]) -> Array:
        """A row whose class is dropped has no label. One whose tag is dropped keeps its others."""
        if not self.renamed:
            return labels

        def of_tags(cell: object) -> str:
            return join_tags(str(new) for new in map(self.name_for, split_tags(cell)) if new is not None)

        changed, has_label = labels.astype(object), kind.is_labelled(labels)
        changed[has_label] = [*map(of_tags if kind is Tags else self.name_for, changed[has_label])]
        return changed

    def among(self, labels: Array) -> Self:
        """With a description for each of the source's `labels`, and every name spelled as those are."""
        known = (
            list(pd.unique(labels[is_labelled(labels)]))
            if self.descriptions or self.other is not None
            else []
        )
        find, parts = finder(known), {name: list[str]() for name in known if self.descriptions}
        for label, text in self.descriptions.items():
            if (name := self.name_for(label)) is not None:
                parts.setdefault(name if find(name) == UNKNOWN else known[find(name)], []).append(text)
        names = [*known, *(name for name in parts if name not in known)]
        at = UNKNOWN if self.other is None else finder(names)(self.other)
        descriptions = {name: "; ".join(filter(None, texts)) for name, texts in parts.items()}
        return replace(self, descriptions=descriptions, other=self.other if at == UNKNOWN else names[at])

    def applied(self) -> Self:
        """For labels that have their new names already."""
        return replace(self.among(np.zeros(0, object)), renamed={})

    def documents(self) -> dict[Any, str]:
        """By class, the text that stands for it. The name of the other class says nothing of its rows."""
        return {
            name: ": ".join(filter(None, (str(name).replace("_", " "), text)))
            for name, text in self.descriptions.items()
            if name != self.other
        }


def described(pairs: Iterable[tuple[Any, Any]], where: str) -> dict[Any, str]:
    """From names, each with its description or a blank."""
    found: dict[Any, str] = {}
    spellings: dict[str, object] = {}
    for name, cell in pairs:
        text = "" if pd.isna(cell) else str(cell).strip()
        if pd.isna(name) or not str(name).strip():
            if text:
                raise InputError(f"{where} has the description {text[:60]!r} without a label.")
            continue
        name = name.strip() if isinstance(name, str) else name
        if loosely(name) in spellings:
            raise InputError(f"{where} lists the class {name!r} twice. Keep one.")
        if len(found) == MAX_CLASSES:
            raise InputError(f"{where} has over {MAX_CLASSES:,} different labels, which is the limit.")
        if len(text) > LONGEST_DESCRIPTION:
            raise InputError(
                f"{where} describes {name!r} in over {LONGEST_DESCRIPTION:,} letters. One line is enough."
            )
        spellings[loosely(name)], found[name] = name, text
    if not found:
        raise InputError(f"{where} names no class.")
    return found


def _pairs(classes: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(classes, pd.DataFrame) and "label" in classes:
        return zip(classes["label"].tolist(), classes.get("description", [""] * len(classes)), strict=True)
    if isinstance(classes, str | bytes | pd.DataFrame) or not isinstance(classes, Iterable):
        raise InputError(
            "`classes` must be a list of names, a dictionary from names to descriptions, or a data frame "
            "with a `label` column."
        )
    is_named = isinstance(classes, pd.Series) and not pd.api.types.is_integer_dtype(classes.index)
    if isinstance(classes, Mapping) or is_named:
        return list(classes.items())  # type: ignore[attr-defined]
    return [(name.item() if isinstance(name, np.generic) else name, "") for name in classes]
