"""Parquet is read a row group at a time, and only the columns that hold strings are fetched."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokmend.corpus import roles
from tokmend.corpus.file import MAX_LINE_BYTES, CorpusFile
from tokmend.corpus.records import TEXT_NAMES, Record, normal_name

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_VALUE_BYTES = 16
"""Even a null takes about this much memory."""
_MOST_GROWTH, _MOST_PAGE_GROWTH = 1000, 100


def parquet_records(
    file: CorpusFile, stored: BinaryIO, *, spread: bool = False
) -> Iterator[Record]:
    """With `spread`, row groups come from all over the file, so any first part is a fair sample."""
    try:
        table = pq.ParquetFile(stored, buffer_size=1 << 20, pre_buffer=False)
        groups = list(range(table.num_row_groups))
        if spread:
            groups.sort(key=lambda group: group * _GOLDEN_RATIO % 1)
        for batch in _batches(file, stored, table, groups):
            yield from map(file.record, batch.to_pylist())
    except UnicodeDecodeError as error:
        problem = "a value is not UTF-8; write the column again as strings"
        raise file.error("corpus-undecodable", problem) from error
    except (pa.ArrowException, OSError) as error:
        problem = f"not valid Parquet ({str(error).splitlines()[0]}); check that it is whole"
        raise file.error("corpus-malformed", problem) from error


def _batches(
    file: CorpusFile, stored: BinaryIO, table: pq.ParquetFile, groups: list[int]
) -> Iterator[pa.RecordBatch]:
    """Measure each row group before it is unpacked: a few bytes can repeat a value without end."""
    leaves = [at for at, leaf in enumerate(table.schema) if _is_wanted(leaf, file.column)]
    if file.column and not leaves:
        raise file.no_such_column(table.schema_arrow.names)
    paths = [table.schema.column(at).path for at in leaves]
    packed = pq.ParquetFile(stored, metadata=table.metadata, read_dictionary=paths)
    problem = "it unpacks to far more than its size; write it as JSON Lines, or without repeats"
    room = MAX_LINE_BYTES + _MOST_GROWTH * file.size_bytes
    for group in groups if leaves else ():
        chunks = [table.metadata.row_group(group).column(at) for at in leaves]
        pages = sum(chunk.total_uncompressed_size for chunk in chunks)
        size = pages + _VALUE_BYTES * sum(chunk.num_values for chunk in chunks)
        if size > MAX_LINE_BYTES + _MOST_PAGE_GROWTH * sum(c.total_compressed_size for c in chunks):
            raise file.error("corpus-too-large", problem)
        if pages > MAX_LINE_BYTES:
            yield from table.iter_batches(32, [group], paths, use_threads=False)
            continue
        rows = packed.read_row_group(group, paths, use_threads=False)
        if (room := room - size - sum(map(_unpacked_bytes, rows.columns))) < 0:
            raise file.error("corpus-too-large", problem)
        yield from rows.to_batches(32)


def _is_wanted(leaf: pq.ColumnSchema, column: str | None) -> bool:
    """Leave out numbers, and the bytes of audio or images."""
    top = normal_name(leaf.path.partition(".")[0])
    if column and not f"{normal_name(column)}.".startswith(f"{top}."):
        return False
    is_named = normal_name(leaf.path) in (*TEXT_NAMES, normal_name(column or ""))
    is_string = leaf.logical_type.type in ("STRING", "JSON")
    is_text = is_string or (is_named and leaf.physical_type == "BYTE_ARRAY")
    is_mark = leaf.name == "done" or roles.names_conversation(normal_name(leaf.path))
    return is_text or is_mark or ".key_value." in leaf.path


def _unpacked_bytes(values: pa.Array | pa.ChunkedArray) -> int:
    if isinstance(values, pa.ChunkedArray):
        return sum(map(_unpacked_bytes, values.chunks))
    if isinstance(values, pa.DictionaryArray):
        return pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
    if isinstance(values, pa.StructArray):
        return sum(map(_unpacked_bytes, values.flatten()))
    return _unpacked_bytes(values.values) if pa.types.is_nested(values.type) else 0
