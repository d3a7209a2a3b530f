import pytest

from nodetide.model.reasons import Cause, ExceededQuota, KeepCase, KeepReason, Kept, RefusalReason
from nodetide.model.taints import Taint
from nodetide.report.reasons import cause_text, kept_text


def test_every_cause_has_words_of_its_own():
    quotas = (ExceededQuota("CapacityQuota/cap", ("cpu",)),)
    texts = {
        cause_text(Cause(each, "x", "y", taint=Taint("k", "v"), quotas=quotas)) for each in RefusalReason
    }
    assert len(texts) == len(RefusalReason)


@pytest.mark.parametrize("case", KeepCase)
def test_every_case_has_words(case):
    assert kept_text(Kept(KeepReason.COOLDOWN, case, ("a",)))


def test_braces_in_a_name_or_message_are_left_alone():
    assert cause_text(Cause(RefusalReason.UNMODELLED, message="{name}")) == "pod cannot be judged: {name}"
    assert kept_text(Kept(KeepReason.GROUP_HELD, message="{0} {")) == "{0} {"
