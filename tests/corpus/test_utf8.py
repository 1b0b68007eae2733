from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from tokmend.corpus.utf8 import checked_bytes, count_lines

EDGES = bytes.fromhex("0a 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5 ff")
TEXT = st.text(max_size=6).map(str.encode)


def is_valid(data):
    return data.decode(errors="ignore").encode() == data


def test_every_edge_of_the_encoding_agrees_with_python():
    for first in EDGES:
        for second in EDGES:
            for rest in (b"", b"\x80", b"\xbf\xbf", b"\x80\x80\x80"):
                data = bytes([first, second]) + rest + b"."
                assert checked_bytes(data) == len(data) * is_valid(data), data


@settings(derandomize=True, deadline=None, max_examples=400)
@given(TEXT, st.lists(st.sampled_from(EDGES), max_size=3).map(bytes), TEXT, st.integers(1, 9))
def test_where_pieces_are_cut_does_not_matter(start, middle, end, piece_bytes):
    data = start + middle + end
    with mock.patch("tokmend.corpus.utf8._PIECE_BYTES", piece_bytes + 3):
        assert is_valid(data[: checked_bytes(data)])
        assert checked_bytes(data + b".") == (len(data) + 1) * is_valid(data)
        assert count_lines(data) == data.count(b"\n")
