import pytest

from tokmend.report import figures


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (figures.compact(134_515_008), "135M"),
        (figures.compact(999_700), "1M"),
        (figures.compact(None), "n/a"),
        (figures.series(["Thai"]), "Thai"),
        (figures.series(["Han", "Hiragana", "Katakana"]), "Han, Hiragana and Katakana"),
        (figures.size(0), "0 B"),
        (figures.size(2_104_556), "2.1 MB"),
        (figures.change(200, 50), "-75.0%"),
        (figures.change(1, 0.99999), "+0.0%"),
        (figures.change(0, 5), "n/a"),
        (figures.duration(171), "3 min"),
    ],
)
def test_figures(written, expected):
    assert written == expected
