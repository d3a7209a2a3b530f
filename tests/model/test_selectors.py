import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.model.selectors import NOTHING, Operator, Requirement, SelectorIndex, equalities, matches


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        (Operator.IN, ("7", ""), ["", "7"]),
        (Operator.NOT_IN, ("7", ""), [None, "010", "x", "9" * 19]),
        (Operator.EXISTS, (), ["", "7", "010", "x", "9" * 19]),
        (Operator.DOES_NOT_EXIST, (), [None]),
        (Operator.GT, ("7",), ["010"]),
        (Operator.LT, ("10",), ["7"]),
        (Operator.GT, ("x",), []),
        (Operator.GT, ("1", "2"), []),
    ],
)
def test_operators(operator, values, accepted):
    requirement = Requirement("key", operator, values)
    assert [each for each in (None, "", "7", "010", "x", "9" * 19) if requirement.accepts(each)] == accepted


def test_all_requirements_must_hold():
    selector = equalities({"app": "web", "tier": "front"})
    assert matches(selector, {"app": "web", "tier": "front", "more": "x"})
    assert not matches(selector, {"app": "web"})
    assert matches((), {})
    assert not matches(NOTHING, {"": ""})


KEYS, VALUES = st.sampled_from("abc"), st.sampled_from("123")
REQUIREMENTS = st.builds(
    Requirement, KEYS, st.sampled_from(Operator), st.lists(VALUES, max_size=3).map(tuple)
)
CHANGES = st.lists(st.tuples(st.integers(0, 5), st.none() | st.lists(REQUIREMENTS, max_size=2).map(tuple)))


@given(CHANGES, st.dictionaries(KEYS, VALUES))
def test_the_index_finds_each_matching_selector_once(changes, labels):
    index = SelectorIndex()
    for item, selector in changes:
        if selector is None:
            index.discard(item)
        else:
            index.add(item, selector)
    filed = {item: selector for item, selector in dict(changes).items() if selector is not None}
    assert sorted(index.matching(labels)) == sorted(item for item in filed if matches(filed[item], labels))
