"""The model file: a zipped zarr group. Its attributes hold a JSON tree that points to its arrays."""

import dataclasses
import json
import shutil
import tempfile
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import zarr
from scipy import sparse
from zarr.storage import ZipStore

from tfr_dist._version import __version__
from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Custom, Gaussian, Linear, Polynomial
from tfr_dist.kernels.maps import FeatureMap, KernelTerm, LinearTerm, MixtureTerm
from tfr_dist.labels.classes import LargestScore, Margins, NearestRow
from tfr_dist.labels.numbers import MedianCurve
from tfr_dist.labels.tags import TagThreshold
from tfr_dist.model.exports import parcels_of, with_parcels
from tfr_dist.model.migrations import migrated_attributes, migrated_fields
from tfr_dist.model.predictor import Cascade, Predictor
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import Record, pack_matrix, pack_strings, unpack_matrix, unpack_strings
from tfr_dist.views.base import STORED

FORMAT = "tfr_dist model"
FORMAT_VERSION = 3

# These names and their fields are the file format: renaming one needs a new version and a migration.
STORED_TYPES: Mapping[str, type] = ChainMap(
    {
        kind.__name__: kind
        for kind in (
            *(Linear, Gaussian, Polynomial, LinearTerm, KernelTerm, MixtureTerm, FeatureMap),
            *(LargestScore, NearestRow, Margins, TagThreshold, MedianCurve, Predictor, Cascade),
        )
    },
    STORED,  # each view adds its own
)
# These describe the target's rows, which a model has no need of.
NOT_SAVED = (
    *("to_check_", "transduction_", "unadapted_", "checked_"),
    *("target_proba_", "target_confidence_", "target_range_", "target_empty_"),
)


@dataclasses.dataclass(frozen=True)
class Model:
    """What a file holds. Its predictor needs no estimator."""

    estimator: str  # the name of its class
    settings: Mapping[str, Any]
    fitted: Mapping[str, Any]  # the estimator's attributes
    is_exported: bool = False  # its file holds its encoders

    @classmethod
    def read(cls, location: Location) -> "Model":
        state = read_model_file(location, STORED_TYPES)
        fitted = migrated_attributes(state)
        if is_exported := state.get("is_exported", False):
            fitted["predictor_"] = with_parcels(fitted["predictor_"], location)
        return cls(state["estimator"], state["settings"], fitted, is_exported)

    @property
    def predictor(self) -> Predictor:
        return cast(Predictor, self.fitted["predictor_"])

    def write(self, location: Location) -> None:
        for kernel in self.fitted.get("kernels_", ()):
            if isinstance(kernel, Custom):
                raise InputError(
                    f"The kernel {kernel.name} is a callable, and a model file holds no code, so that "
                    "opening one is always safe. Use built-in kernels, or pickle the estimator yourself, "
                    "which only this version of tfr_dist can then open."
                )
        state = {
            "estimator": self.estimator,
            # The store is scratch space, and its URL may hold credentials.
            "settings": {name: own for name, own in self.settings.items() if name != "store"},
            "fitted": {name: own for name, own in self.fitted.items() if name not in NOT_SAVED},
        }
        parcels = parcels_of(self.predictor) if self.is_exported else None
        write_model_file(location, state | {"is_exported": self.is_exported}, STORED_TYPES, parcels)


class _Encoder:
    """Plain values stay JSON. Everything else becomes {kind: content}."""

    def __init__(self, types: Mapping[str, type]) -> None:
        self.types = types
        self.arrays: Record = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, Mapping):
            return {"mapping": [self.encode([key, item]) for key, item in value.items()]}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OUTS":
            items = (np.char.decode(value, "latin-1") if value.dtype.kind == "S" else value).tolist()
            return {"labels": ["T" if value.dtype.kind == "T" else value.dtype.str, self.encode(items)]}
        if isinstance(value, np.ndarray) or sparse.issparse(value):
            return {"matrix": self._keep(pack_matrix(value))}
        if isinstance(value, pa.Array):
            return {"strings": self._keep(pack_strings(value))}
        if dataclasses.is_dataclass(value) and self.types.get(type(value).__name__) is type(value):
            fields = {
                field.name: self.encode(getattr(value, field.name)) for field in dataclasses.fields(value)
            }
            return {"value": [type(value).__name__, fields]}
        raise InputError(f"A model file cannot hold {value!r}: it stores plain data only, never code.")

    def _keep(self, record: Record) -> dict[str, str]:
        names = {key: f"{len(self.arrays)}-{key}" for key in record}
        self.arrays.update({names[key]: values for key, values in record.items()})
        return names


def _decode(tree: Any, group: zarr.Group, types: Mapping[str, type]) -> Any:
    if isinstance(tree, list):
        return [_decode(item, group, types) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind in ("matrix", "strings"):
        record = {key: np.asarray(group[name][...]) for key, name in content.items()}  # type: ignore[index]
        return unpack_matrix(record) if kind == "matrix" else unpack_strings(record)
    if kind == "labels":
        items = _decode(content[1], group, types)
        return np.char.encode(items, "latin-1") if "S" in content[0] else np.array(items, dtype=content[0])
    if kind == "value":
        if content[0] not in types:
            raise InputError(f"The model uses {content[0]}, which this version lacks. Upgrade tfr_dist.")
        fields = {key: _decode(item, group, types) for key, item in content[1].items()}
        return types[content[0]](**migrated_fields(content[0], fields))
    return {"tuple": tuple, "mapping": dict}[kind](_decode(content, group, types))


def write_model_file(
    location: Location,
    state: Mapping[str, Any],
    types: Mapping[str, type],
    members: Mapping[str, bytes] | None = None,
) -> None:
    """`types` lists the dataclasses that may occur in `state`, by their names in the file."""
    encoder = _Encoder(types)
    attributes = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "state": encoder.encode(state),
    }
    with tempfile.TemporaryDirectory(prefix="tfr-model-") as folder:
        path = Path(folder, "model.zip")
        with ZipStore(path, mode="w") as store:
            group = zarr.create_group(store, zarr_format=3, attributes=attributes)
            for name, values in encoder.arrays.items():
                chunks = tuple(max(1, length) for length in values.shape)
                group.create_array(name, data=values, chunks=chunks, config={"write_empty_chunks": True})
        with zipfile.ZipFile(path, "a") as archive:
            for name, content in (members or {}).items():
                archive.writestr(name, content)
        with path.open("rb") as finished, location.writing() as stream:
            shutil.copyfileobj(finished, stream)


def read_model_file(location: Location, types: Mapping[str, type]) -> dict[str, Any]:
    if not location.filesystem.isfile(location.url):
        hint = f" Did you mean {location / 'model.tfr'}?" if (location / "model.tfr").exists() else ""
        raise InputError(f"There is no model file at {location}.{hint}")
    with tempfile.TemporaryDirectory(prefix="tfr-model-") as folder:
        path = Path(location.url if location.is_local else f"{folder}/model.zip")
        if not location.is_local:
            location.filesystem.get_file(location.path, str(path))
        try:
            tree = _checked_state(path, location)
            with ZipStore(path, mode="r") as store:
                return dict(_decode(tree, zarr.open_group(store, mode="r"), types))
        except (InputError, PermissionError):
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            LookupError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
            raise InputError(f"{location} is damaged, or is not a tfr_dist model file ({error}).") from error


def _checked_state(path: Path, location: Location) -> Any:
    with zipfile.ZipFile(path) as archive:
        attributes = json.loads(archive.read("zarr.json"))["attributes"]
        if attributes["format"] != FORMAT:
            raise ValueError("it is another kind of zarr group")
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{location} is newer than this program: it has format version "
                f"{attributes['format_version']}, and tfr_dist {__version__} reads up to {FORMAT_VERSION}. "
                "Upgrade tfr_dist."
            )
        if (broken := archive.testzip()) is not None:
            raise ValueError(f"{broken} fails its checksum")
        # zarr would read an array whose chunk is gone as zeros.
        names = archive.namelist()
        with_chunk = {name.partition("/c/")[0] for name in names if "/c/" in name}
        for name in names:
            array = name.removesuffix("/zarr.json")
            if array != name and array not in with_chunk and all(json.loads(archive.read(name))["shape"]):
                raise ValueError(f"the array {array} is missing")
    return attributes["state"]
