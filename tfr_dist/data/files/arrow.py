"""Arrow's own files, and the names that Hugging Face stores for a column's class numbers."""

import json
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from tfr_dist.data.files.file import File
from tfr_dist.data.table import Request

_ROWS_PER_TABLE = 1024


def tables(file: File, request: Request | None) -> Iterator[pa.Table]:
    with file.open_bytes(seekable=True) as stream:
        has_footer = stream.read(6) == b"ARROW1"
        stream.seek(0)
        reader = pa.ipc.open_file(stream) if has_footer else pa.ipc.open_stream(stream)
        batch = None
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader:
            batch.validate(full=True)  # the format has no checksums, and Arrow trusts its offsets
            for start in range(0, batch.num_rows, _ROWS_PER_TABLE):
                yield pa.Table.from_batches([batch.slice(start, _ROWS_PER_TABLE)])
        if batch is None:
            yield reader.schema.empty_table()


def class_names(schema: pa.Schema, column: str) -> list[str] | None:
    """Of a ClassLabel, or of a list of them."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for key in [column] if column in feature else column.split("."):
            feature = feature[key]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return list(map(str, feature["names"]))
    return None
