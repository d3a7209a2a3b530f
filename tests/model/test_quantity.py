from fractions import Fraction

import pytest

from nodetide.model.quantity import format_amount, parse_quantity, parse_resources


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("100m", Fraction(1, 10)),
        (".5", Fraction(1, 2)),
        (0.1, Fraction(1, 10)),
        ("5.", 5),
        ("-2", -2),
        ("3n", Fraction(3, 10**9)),
        ("1k", 1000),
        ("1.5Gi", 3 * 2**29),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1Ei", 2**60),
        ("12e-1", Fraction(6, 5)),
        (1e20, 10**20),
    ],
)
def test_spellings(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    "text", ["", "1K", "1GB", "1 Gi", "1mi", "1,5", "1e3m", "1e9999", "nan", "\u0663", "9" * 200]
)
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_resources_are_rounded_up_and_bounded():
    stated = {"cpu": "1500u", "memory": "1500m", "pods": 0, "ephemeral-storage": "100Ei"}
    assert parse_resources(stated) == {"cpu": 2, "memory": 2, "ephemeral-storage": 2**63 - 1}


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 3400, "3.4"),
        ("cpu", 10_000, "10"),
        ("cpu", 0, "0"),
        ("memory", 3 * 2**29, "1.5Gi"),
        ("memory", 100 * 2**20, "100Mi"),
        ("memory", 10, "10"),
        ("example.com/gpu", 2048, "2048"),
    ],
)
def test_amounts_for_people(resource, amount, text):
    assert format_amount(resource, amount) == text
