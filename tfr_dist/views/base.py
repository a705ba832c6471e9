"""What a view is. docs/explanation/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from tfr_dist.data.domain import RawColumn
from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Key, Table
from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Kernel, Linear
from tfr_dist.numerics.arrays import Matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.workspace import Workspace

Kind = TypeVar("Kind", bound=type)

STORED: dict[str, type] = {}


def stored(kind: Kind) -> Kind:
    """Lets model files hold a dataclass. Its name and its fields then belong to the file format."""
    STORED[kind.__name__] = kind
    return kind


class Size(NamedTuple):
    n_bytes: float  # in the store
    width: int


class View(ABC):
    """A frozen dataclass of settings. Unless it says otherwise, it reads the text in its `column`."""

    reads: ClassVar[str] = "text"  # the type of its column: "text", "category", "number" or "vectors"
    # One value a row. All such views together count as one, and equal values make no rows neighbours.
    is_column: ClassVar[bool] = False
    column: Any

    @property
    def cost(self) -> float:
        """Of a document, where the default sentence encoder's is 1."""
        return 0

    @property
    def is_always_weighted(self) -> bool:
        """Among chosen views, whether it keeps some weight even if the source has no use for it."""
        return not self.is_column

    @property
    def reads_text(self) -> bool:
        return self.reads == "text"

    @property
    def input(self) -> tuple[str, Any]:
        """Views that share it read the same values."""
        return self.reads, self.column

    def resolved(self, table: Table, reserved: Collection[str]) -> Self:
        """With its columns named, so that it reads the same ones in every other table."""
        return self

    def key(self, table: Table) -> Key:
        """Where a batch of this table holds the view's input."""
        return TEXT_COLUMN if table.bare else table.require(self.column, "text")

    def describe(self) -> str:
        """For the user, to follow "Read by"."""
        return type(self).__name__.lower()

    def kernels(self) -> tuple[Kernel, ...]:
        """Those that it gets among chosen views. On many sparse terms, a Gaussian would add nothing."""
        return (Linear(),)

    def notes(self, column: RawColumn) -> list[str]:
        """Warnings about what it finds in the two domains."""
        return []

    def identity(self) -> object:
        """Its `repr` changes whenever the same rows would get other vectors. Raises if it cannot run."""
        return self

    def portable(self, workspace: Workspace) -> "View":
        """An equal view that a worker can fit with nothing but the store."""
        return self

    @abstractmethod
    def estimate(self, column: RawColumn) -> Size:
        """For the plan, before any row is stored."""

    @abstractmethod
    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "Encoder":
        """Has the workers fill `matrix` with the training rows' vectors."""


class Encoder(ABC):
    """A fitted view: a frozen dataclass that gives new rows their vectors, with no store and no cluster."""

    view: Any
    width: int

    @property
    def suits_gpu(self) -> bool:
        """Whether the tasks that call it belong on `for_encoder()`."""
        return False

    def verify(self) -> None:  # noqa: B027
        """Refuses, before any work, if something that it needs is not on this machine."""

    def portable(self) -> "Encoder":
        """An equal encoder that brings along all that a worker needs."""
        return self

    def accept(self, values: Any, table: Table) -> None:  # noqa: B027
        """Refuses values that do not fit."""

    def legible(self, document: str) -> str:
        """Without the passages that it skips."""
        return document

    @abstractmethod
    def encode(self, values: Any) -> Matrix:
        """A row for each of a batch's documents or vectors. An empty document's is zero."""


def text_columns(views: Mapping[str, View]) -> list[str]:
    return list(dict.fromkeys(view.column for view in views.values() if view.reads_text))


def columns_of(views: Mapping[str, View]) -> list[str]:
    named = (view.column for view in views.values())
    return [name for own in named for name in ((own,) if isinstance(own, str) else own or ())]


def view_weights(views: Mapping[str, View]) -> dict[str, float]:
    """How much each counts in the likeness of two rows, where no weight is learned."""
    n_columns = sum(view.is_column for view in views.values())
    return {name: 1 / n_columns if view.is_column else 1 for name, view in views.items()}


def named_apart(views: Mapping[str, View], taken: Collection[str]) -> dict[str, View]:
    """A view goes by the name of its column, which may be "embedding" too."""
    return {
        f"{name} {type(view).__name__.lower()}" if name in taken else name: view
        for name, view in views.items()
    }


def suited(views: Mapping[str, View], table: Table, reserved: Collection[str] = RESERVED) -> Table:
    """Views that read one column of documents find it under any name, if the table has only one."""
    columns = text_columns(views)
    others = [name for name in columns_of(views) if name not in columns]
    return table.with_documents(columns[0], (*reserved, *others)) if len(columns) == 1 else table


def bind_columns(views: Mapping[str, View], table: Table) -> dict[str, Key]:
    """For each view, the key under which a batch of this table holds its input."""
    for view in views.values() if table.bare else ():
        if not view.is_column and view.reads_text != (TEXT_COLUMN in table.columns):
            expected, found = ("text", "numbers") if view.reads_text else ("numbers", "text")
            raise InputError(
                f"Expected {expected}, as the model's views read, but {table.name} holds {found}."
            )
    keys = {name: view.key(table) for name, view in views.items()}
    if table.bare and len({view.column for view in views.values()}) > 1:
        raise InputError(f"The views read several columns, but {table.name} has only one. Pass a data frame.")
    return keys
