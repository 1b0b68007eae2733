"""A few lines of text, and the formats that people keep them in."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq

from tokmend.corpus.read import read_blocks

LINES = [
    "नेपाल एक सुन्दर देश हो।",
    'उनले "नमस्ते" भने, अनि हाँसे; सबै खुसी भए।',
    '"आज पानी पर्‍यो" भन्ने खबर आयो।',
    "बजारमा <s>पुरानो भाउ</s> छैन।",
    "हामी भोलि पोखरा जान्छौं।",
]
TEXT = "\n".join(LINES) + "\n"
RECORDS = [
    {"id": number, "url": f"https://example.com/{number}", "kind": "article", "text": line}
    for number, line in enumerate(LINES)
]


def lines_of(*sources):
    """The lines that a job would learn from."""
    text = b"".join(read_blocks([str(source) for source in sources])).decode()
    return [line for line in text.split("\n") if line]


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parquet(records, **options):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), out, **options)
    return out.getvalue()
