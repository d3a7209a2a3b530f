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
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "budget"),
    ],
)
def test_a_failure_is_one_line_that_says_why(expression, why):
    answer = select((expression,), TRAITS)
    assert why in answer
    assert "\n" not in answer


def doubled(start, twice, use="size(x) > 0"):
    """Thirty doublings of `x`, nested no deeper than the parser allows."""
    for _ in range(10):
        start = f"cel.bind(x, {start}, {twice})"
    return f"cel.bind(x, {start}, {use})"


EIGHT = "+".join("x" * 8)
NINETY = list(range(90))


@pytest.mark.parametrize(
    "expression",
    [
        doubled('"ab"', EIGHT),
        doubled('b"ab"', EIGHT),
        doubled("[1]", EIGHT),
        doubled("[1]", "[x, x, x, x, x, x, x, x]", "x == x"),
        doubled("[1]", "[x, x, x, x, x, x, x, x]", "x"),
        doubled("[1]", "[x, x, x, x, x, x, x, x].flatten()"),
        doubled("1", "{1: x, 2: x, 3: x, 4: x, 5: x, 6: x, 7: x}", "x in [x]"),
        doubled('"ab"', "[x, x, x, x, x, x, x, x].join()"),
        doubled('"ab"', '"%s%s%s%s%s%s%s%s".format([x, x, x, x, x, x, x, x])'),
        doubled('"aa"', 'x.replace("a", "aaaaaaaa")'),
        doubled('"aa"', 'x.replace("", x)'),
        doubled('"aa"', 'regex.replace(x, "a", "aaaaaaaa")'),
        doubled('"ab"', f"optional.of(x).optMap(x, {EIGHT}).value()"),
        doubled("device.driver", f"true ? dyn({EIGHT}) : x"),
        '["ab"]' + f".map(x, {EIGHT})" * 10 + ".size() > 0",
        '{"k": "ab"}' + f".transformMap(k, x, {EIGHT})" * 10 + ".size() > 0",
        f"{NINETY}.all(a, {NINETY}.all(b, {NINETY}.all(c, a + b + c >= 0)))",
        f'{NINETY}.exists(a, {NINETY}.exists(b, device.attributes["d" + string(a * 90 + b)].x == 1))',
        f'{NINETY}.exists(a, device.attributes["d" + string(a)].size() > 0)',
        f'{NINETY}.all(a, {NINETY}.all(b, quantity("1e999").add(b).sign() > 0))',
        "lists.range(999999).size() > 0",
        "lists.range(1000 * 999).size() > 0",
        "cel.bind(lists, 1, lists.range(999999).size() > 0)",
        "lists.range(9000).distinct().size() > 0",
        "sets.equivalent(lists.range(9000), lists.range(9000))",
        r'device.driver.matches("\\pL{300}")',
        f'{NINETY}.all(a, !device.driver.matches(r"' + r"\PL{0}" * 10 + 'x"))',
        r'matches(device.driver, "\\pL{" + "300}")',
        r'device.driver.matches("\\pL{" + string(300) + "}")',
        r'["a", "\\pL{300}"].exists(p, device.driver.find(p) == "b")',
        f'{NINETY}.all(a, {NINETY}.all(b, !device.driver.matches("x{{999}}")))',
    ],
    ids=lambda expression: expression[-60:],
)
def test_a_costly_selector_is_refused(expression):
    assert select((expression,), TRAITS).startswith("too costly to plan: a device selector")


@pytest.mark.parametrize(
    "expression",
    [
        'device.attributes.d.model.lowerAscii().replace("-", "").replace("_", "").matches("^(a|h)100.*$")',
        '["^H100", "^A100-(40|80)$"].exists(p, device.attributes.d.model.matches(p))',
        '["A100", "H100"].exists(p, device.attributes.d.model.matches("(?i)^" + p + "-"))',
        'device.attributes.exists(d, device.attributes[d].exists(name, name.matches("^mod")))',
        'device.capacity.d.all(name, amount, amount.compareTo(quantity("1Gi")) >= 0)',
        'device.attributes.d.model.split("-").exists(part, part in ["40", "80"])',
        'cel.bind(gpu, device.attributes.d, gpu.?model.orValue("").startsWith("A") && has(gpu.firmware))',
        f"!(device.attributes.d.model in {[f'GPU-{n:036}' for n in range(200)]})",
        " && ".join(f'!has(device.attributes["vendor{n}.example.com"].model)' for n in range(10)),
        "lists.range(size(device.driver)).map(n, n + 1).filter(n, n > 0).sum() == 1",
    ],
    ids=lambda expression: expression[-60:],
)
def test_an_ordinary_selector_is_judged_on_a_device_with_as_many_attributes_as_are_allowed(expression):
    more = {f"d/attribute{n}": Attribute("string", "x" * 64) for n in range(29)}
    assert select((expression,), Traits("d", FrozenMap(TRAITS.attributes | more), TRAITS.capacity)) is True


def test_a_later_selector_is_not_asked_about_a_device_that_an_earlier_one_refuses():
    assert select(('device.driver == "other"', "device.attributes.d.colour == 1"), TRAITS) is False


def test_the_library_is_not_loaded_until_a_selector_is_evaluated():
    program = "import sys, nodetide.planning.planner; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
