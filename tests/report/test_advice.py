import pytest

from nodetide.model.reasons import Blocker, KeepReason, Kept, PodRule, Refusal, WaitReason
from nodetide.report import advice


def test_every_reason_that_needs_a_remedy_has_one():
    assert [each for each in WaitReason if not advice.for_waiting(each)] == [WaitReason.NODE_ARRIVING]
    silent = {each for each in KeepReason if not advice.for_kept(Kept(each))}
    assert silent == {KeepReason.BEING_DELETED, KeepReason.BLOCKED_BY_POD}
    blocked = (Kept(KeepReason.BLOCKED_BY_POD, blocker=Blocker("a/b", rule, "")) for rule in PodRule)
    assert all(map(advice.for_kept, blocked))


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("node(s) didn't match Pod's node affinity/selector", "selector"),
        ("node(s) didn't match pod affinity rules", "matching pod"),
        ("node(s) didn't match pod anti-affinity rules", "another domain"),
        ("node(s) had volume node affinity conflict", "zone of the pod's volume"),
        ("node(s) didn't match pod topology spread constraints (missing required label)", "that label"),
        ("node(s) exceed max volume count", "fewer volumes"),
        ('persistentvolumeclaim "data" not found', "claim"),
        ('exceeded quota: "cluster-wide", resources: cpu', "--cores-total"),
    ],
)
def test_refusals_that_are_worded_alike_get_their_own_advice(text, remedy):
    assert remedy in advice.for_refusal(Refusal(text, ()))
