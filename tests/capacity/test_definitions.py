import pytest

from tests.support.batch import SOURCES, definition

_OUR_OWN_WORDS = ("description", "additionalPrinterColumns", "deprecationWarning")


def structure(part):
    """Validation rules are written differently, so only their number is compared."""
    if isinstance(part, list):
        return sorted(map(structure, part), key=str)
    if not isinstance(part, dict):
        return str(part)
    return {
        key: len(value) if key == "x-kubernetes-validations" else structure(value)
        for key, value in sorted(part.items())
        if key not in _OUR_OWN_WORDS
    }


@pytest.mark.skipif("published" not in SOURCES, reason="the published CRDs are not here")
@pytest.mark.parametrize("plural", ["capacityquotas", "provisioningrequests"])
def test_our_crds_have_the_structure_of_the_published_ones(plural):
    assert structure(definition(plural)["spec"]) == structure(definition(plural, "published")["spec"])
