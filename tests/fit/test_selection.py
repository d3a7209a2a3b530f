"""CEL selectors. tests/referee compares many more with the scheduler."""

import subprocess
import sys

import pytest

from nodetide.fit.devices.selection import select
from nodetide.model.devices import Attribute, Traits
from nodetide.model.frozen import FrozenMap

TRAITS = Traits(
    "d",
    FrozenMap(
        {"d/model": Attribute("string", "A100-80"), "d/firmware": Attribute("version", "1.2.3-rc.1+x")}
    ),
    FrozenMap({"d/memory": "1536Mi"}),
)


@pytest.mark.parametrize(
    "expression",
    [
        'device.capacity.d.memory == quantity("1.5Gi") && device.capacity.d.memory.isInteger()',
        'quantity("1").add(quantity("500m")).sub(1) == quantity("0.5") && !quantity("0.5").isInteger()',
        'sign(quantity("-1k")) == -1 && !isQuantity(" 1")',
        'device.attributes.d.firmware == semver("1.2.3-rc.1") && device.attributes.d.firmware.patch() == 3',
        'semver("1.0.0-2").isLessThan(semver("1.0.0-10"))',
        'semver("1.0.0-10").isLessThan(semver("1.0.0-a"))',
        'semver("v01.2", true) == semver("1.2.0") && !isSemver("v1.2.0") && !isSemver("1-rc", true)',
        'device.attributes.d.model.findAll("[0-9]+") == ["100", "80"]',
        '"abab".findAll("(a)(b)", 1) == ["ab"]',
        '"x".find("y") == "" && "indexOf(".size() == 8 && "aXa".lastIndexOf("a", 1) == 0',
        '["a", "b"].indexOf("b") == 1 && [1].indexOf(2) == -1 && [2, 1].max() == 2 && [2, 1].min() == 1',
        'device.attributes["unknown"].size() == 0 && !("absent" in device.attributes)',
        f'"{"a" * 64}".find("(a*)*b") == ""',
    ],
)
def test_an_expression_is_true_and_its_negation_false(expression):
    assert select((expression,), TRAITS) is True
    assert select((f"!({expression})",), TRAITS) is False


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("device.attributes.d.colour == 1", "no such key: colour"),
        ('device.attributes["other"].colour == 1', "no such key: colour"),
        ("device.attributes.d.model", "neither true nor false"),
        ("1", "neither true nor false"),
        ("device.driver ==", "Syntax error"),
        ('url("https://example.com").getHost() == ""', "url(string)"),
        ('quantity("lots").isInteger()', "is not a quantity"),
        ('device.attributes.d.firmware.isLessThan(quantity("1"))', "not a semantic version"),
        ('"a".find("(") == ""', "invalid regular expression"),
        ("lists.range(999).all(a, lists.range(999).all(b, true))", "budget"),
    ],
)
def test_a_failure_is_one_line_that_says_why(expression, why):
    answer = select((expression,), TRAITS)
    assert why in answer
    assert "\n" not in answer


def test_a_later_selector_is_not_asked_about_a_device_that_an_earlier_one_refuses():
    assert select(('device.driver == "other"', "device.attributes.d.colour == 1"), TRAITS) is False


def test_the_library_is_not_loaded_until_a_selector_is_evaluated():
    program = "import sys, nodetide.planning.planner; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
