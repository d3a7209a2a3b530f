import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.model.duration import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        (".5m", 30),
        ("250ms", 0.25),
        ("-2m", -120),
        ("1m1ms", 60.001),
        ("5µs", 5e-6),
    ],
)
def test_spellings(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "10", "1d", "1 m", "m", "1m-2s", "10M", "3000000h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_written_as_go_writes_them():
    assert list(map(format_duration, [0, 0.25, 2.5, 900, 5400, -60])) == [
        "0s",
        "250ms",
        "2.5s",
        "15m0s",
        "1h30m0s",
        "-1m0s",
    ]


@given(st.integers(-(10**10), 10**10))
def test_what_is_written_reads_back(millis):
    assert parse_duration(format_duration(millis / 1000)) == pytest.approx(millis / 1000, abs=1e-6)
