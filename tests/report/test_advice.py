from nodetide.model.reasons import (
    Blocker,
    Cause,
    ExceededQuota,
    KeepReason,
    Kept,
    PodRule,
    Refusal,
    RefusalReason,
    WaitReason,
)
from nodetide.report import advice


def test_every_reason_that_needs_a_remedy_has_one():
    assert [each for each in WaitReason if not advice.for_waiting(each)] == [WaitReason.NODE_ARRIVING]
    silent = {each for each in KeepReason if not advice.for_kept(Kept(each))}
    assert silent == {KeepReason.BEING_DELETED, KeepReason.BLOCKED_BY_POD}
    blocked = (Kept(KeepReason.BLOCKED_BY_POD, blocker=Blocker("a/b", rule)) for rule in PodRule)
    assert all(map(advice.for_kept, blocked))


def test_every_refusal_that_the_user_can_end_has_advice():
    silent = {each.name for each in RefusalReason if not advice.for_refusal(Refusal(Cause(each), ()))}
    assert silent == {"GATED", "TERMINATING", "CORDONED", "DISK_CONFLICT", "DECISION_FULL"}


def test_a_cluster_wide_limit_names_its_flags_and_a_paused_rollout_comes_first():
    limit = Cause(RefusalReason.QUOTA, quotas=(ExceededQuota("", ("cpu",)),))
    assert "--cores-total" in advice.for_refusal(Refusal(limit, ()))
    paused = Refusal(Cause(RefusalReason.NODE_AFFINITY), (), edit_withheld=True)
    assert advice.for_refusal(paused).startswith("unpause")
