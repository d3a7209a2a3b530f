from nodetide.model.groups import GroupKeys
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
from tests.support.world import World

KEYS = GroupKeys(max_size="MaxSize", labels="its label tags")


def test_every_reason_that_needs_a_remedy_has_one():
    plan = World().decide()
    assert [each for each in WaitReason if not advice.for_waiting(each, plan)] == [WaitReason.NODE_ARRIVING]
    silent = {each for each in KeepReason if not advice.for_kept(Kept(each), KEYS)}
    assert silent == {KeepReason.BEING_DELETED, KeepReason.BLOCKED_BY_POD}
    blocked = (Kept(KeepReason.BLOCKED_BY_POD, blocker=Blocker("a/b", rule)) for rule in PodRule)
    assert all(advice.for_kept(each, KEYS) for each in blocked)


def test_every_refusal_that_the_user_can_end_has_advice():
    silent = {each.name for each in RefusalReason if not advice.for_refusal(Refusal(Cause(each), ()), KEYS)}
    assert silent == {"GATED", "TERMINATING", "CORDONED", "DISK_CONFLICT", "DECISION_FULL"}


def test_a_cluster_wide_limit_names_its_flags_and_a_paused_rollout_comes_first():
    limit = Cause(RefusalReason.QUOTA, quotas=(ExceededQuota("", ("cpu",)),))
    assert "--cores-total" in advice.for_refusal(Refusal(limit, ()), KEYS)
    paused = Refusal(Cause(RefusalReason.NODE_AFFINITY), (), edit_withheld=True)
    assert advice.for_refusal(paused, KEYS).startswith("unpause")


def test_advice_names_a_groups_settings_as_its_provider_does():
    full, unlabelled = Cause(RefusalReason.MAX_GROUP_SIZE), Cause(RefusalReason.NODE_AFFINITY)
    assert advice.for_refusal(Refusal(full, ()), KEYS) == "raise the group's MaxSize"
    assert advice.for_refusal(Refusal(unlabelled, ()), KEYS).endswith("say so in its label tags")
