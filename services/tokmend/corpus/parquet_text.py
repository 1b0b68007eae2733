"""The text in a Parquet file. Only the text's column is fetched, a row group at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tokmend.corpus.columns import choose_column, normal_name
from tokmend.corpus.file import CorpusFile
from tokmend.corpus.records import SAMPLE_RECORDS, by_name, text_fields

_BATCH_ROWS = 256
_BUFFER_BYTES = 1 << 20
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def parquet_texts(file: CorpusFile, stored: BinaryIO, *, spread: bool = False) -> Iterator[str]:
    """With `spread`, row groups come from all over the file, so any first part is a fair sample."""
    try:
        table = pq.ParquetFile(stored, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        groups = list(range(table.num_row_groups))
        if spread:
            groups.sort(key=lambda group: group * _GOLDEN_RATIO % 1)
        if table.metadata.num_rows:
            yield from _column_texts(table, _text_column(file, table), groups)
    except UnicodeDecodeError as error:
        problem = "a value is not UTF-8; write the column again as strings"
        raise file.error("corpus-undecodable", problem) from error
    except (pa.ArrowException, OSError) as error:
        problem = f"not valid Parquet ({str(error).splitlines()[0]}); check that it is whole"
        raise file.error("corpus-malformed", problem) from error


def _text_column(file: CorpusFile, table: pq.ParquetFile) -> str:
    wanted = normal_name(file.column or "text")
    schema = table.schema_arrow
    if any(normal_name(field.name) == wanted and _is_flat_text(field.type) for field in schema):
        return wanted
    names = [field.name for field in schema if _may_hold_text(field.type)]
    rows = next(table.iter_batches(SAMPLE_RECORDS, columns=names)).to_pylist() if names else []
    return choose_column(file, by_name(text_fields(rows)))


def _column_texts(table: pq.ParquetFile, column: str, groups: list[int]) -> Iterator[str]:
    names = [n for n in table.schema_arrow.names if f"{column}.".startswith(f"{normal_name(n)}.")]
    for group in groups:
        for batch in table.iter_batches(_BATCH_ROWS, [group], names or None, use_threads=False):
            yield from (text for name, text in text_fields(batch.to_pylist()) if name == column)


def _is_flat_text(kind: pa.DataType) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _may_hold_text(kind: pa.DataType) -> bool:
    """Leaves out numbers, and columns of audio or images, whose bytes are not text."""
    return "string" in str(kind) and "binary" not in str(kind)
