"""What a dry run says over time, beside a world in which someone else acts, or nobody."""

from nodetide.control.dry_run.comparison import Comparison
from nodetide.control.dry_run.substitutes import DryRunPlanner
from nodetide.model.groups import GroupListing, Hold, HoldKind
from nodetide.model.taints import HARD_TAINT, NO_SCHEDULE, Taint
from nodetide.report.decision_log import FindingKind
from tests.support.world import World

PATIENCE = 120
UNNEEDED_TIME = 600


class DryWorld(World):
    def __init__(self, *flags):
        super().__init__(*flags)
        self._planner, self._comparison = DryRunPlanner(), Comparison(PATIENCE)
        self.plan = None

    def says(self, after=10, *, scan=True):
        self.now += after
        self.snapshot.listing = GroupListing(tuple(group.listed() for group in self.groups.values()))
        earlier = None if scan else self.plan.scale_down
        given = self.snapshot, self.memory, self.settings, self.now
        self.plan = self._planner.plan(*given, seed=int(self.now), earlier=earlier)
        self.memory = self.plan.memory
        self.found = self._comparison.observe(self.plan)
        return [(each.kind, each.facts.get("node") or each.facts["group"]) for each in self.found]


def test_left_alone_for_hours_it_says_each_thing_once_and_nothing_times_out():
    world = DryWorld()
    full, light = world.group("md", 2)
    world.pods("resident", on=full, cpu="2500m")
    world.pods("mover", on=light, cpu="1200m")
    world.pods("large", 2, cpu="3")

    assert world.says() == [(FindingKind.WOULD_GROW, "md")]
    assert world.found[0].facts == {"group": "md", "old": 2, "new": 4, "max": 10}
    said = [each for turn in range(300) for each in world.says(40, scan=turn % 3 != 1)]

    assert said == [
        (FindingKind.MISSING_RESIZE, "md"),
        (FindingKind.WOULD_REMOVE, light),
        (FindingKind.MISSING_REMOVAL, light),
    ]
    assert world.memory.backoff == world.memory.cooldowns == world.memory.provisioning == {}


def test_a_tie_between_groups_is_broken_the_same_way_each_time():
    world = DryWorld("--expander=random")
    for name in "abcd":
        world.group(name)
    pods = world.pods("web")
    ((_, chosen),) = world.says()
    assert [each for _ in range(10) for each in world.says(1)] == []
    world.delete_pods(pods)
    assert world.says() == [(FindingKind.WOULD_NOT_GROW, chosen)]


def test_removals_are_not_hidden_behind_the_limit_on_parallel_ones():
    world = DryWorld()
    nodes = world.group("md", 14, min_size=2, max_size=20)
    world.says()
    said = world.says(UNNEEDED_TIME)
    assert [verdict for verdict, _ in said] == [FindingKind.WOULD_REMOVE] * (len(nodes) - 2)


def test_real_resizes_are_held_against_the_planned_ones():
    world = DryWorld()
    for name in ("same", "other", "unasked", "quick"):
        world.group(name, labels={"pool": name})
    for name in ("same", "other"):
        world.pods(name, 2, cpu="3", node_selector={"pool": name})
    world.says()

    world.pods("quick", 3, cpu="3", node_selector={"pool": "quick"})
    for name, target in {"same": 2, "other": 5, "unasked": 1, "quick": 3}.items():
        world.resize(name, target)

    assert world.says() == [
        (FindingKind.SAME_RESIZE, "same"),
        (FindingKind.OTHER_SIZE, "other"),
        (FindingKind.UNEXPECTED_RESIZE, "unasked"),
        (FindingKind.SAME_RESIZE, "quick"),
    ]
    assert world.found[1].facts == {"group": "other", "old": 0, "new": 5, "would": 2}
    assert world.says(PATIENCE) == []


def test_a_real_scale_up_starts_the_cool_down():
    world = DryWorld()
    (idle,) = world.group("md", 1)
    world.group("other")
    world.says()
    world.resize("other", 1)
    world.pods("web", on=world.boot("other"), cpu="3")
    assert world.says(UNNEEDED_TIME) == [(FindingKind.UNEXPECTED_RESIZE, "other")]
    assert world.says(599) == []
    assert world.says(1) == [(FindingKind.WOULD_REMOVE, idle)]


def test_a_removed_node_is_judged_by_the_verdict_from_before_its_drain():
    world = DryWorld()
    idle, pinned, wanted_again = world.group("md", 3)
    bare = world.pods("bare", on=pinned, owner=None)
    world.says()
    assert len(world.says(UNNEEDED_TIME)) == 2

    for name in (idle, pinned):
        world.change_node(name, taints=(Taint(HARD_TAINT, "1", NO_SCHEDULE),))
    world.delete_pods(bare)
    world.pods("late", on=wanted_again, cpu="3")
    assert world.says(PATIENCE) == [(FindingKind.WOULD_KEEP, wanted_again)]

    world.remove("md", idle)
    assert world.says() == [(FindingKind.SAME_REMOVAL, idle)]
    world.remove("md", pinned)
    assert world.says() == [(FindingKind.UNEXPECTED_RESIZE, "md"), (FindingKind.UNEXPECTED_REMOVAL, pinned)]
    assert world.found[1].facts["reason"] == "NotReplicated"


def test_a_removal_a_little_early_agrees_and_one_far_too_early_differs():
    world = DryWorld()
    first, second = world.group("md", 2)
    world.says()
    world.remove("md", first)
    assert world.says() == [(FindingKind.UNEXPECTED_REMOVAL, first)]
    world.says(UNNEEDED_TIME - 60)
    world.remove("md", second)
    assert world.says() == [(FindingKind.SAME_REMOVAL, second)]


def test_the_other_autoscalers_mark_on_one_machine_changes_no_verdict_on_the_rest():
    world = DryWorld()
    first, second = world.group("md", 2)
    world.says()
    assert len(world.says(UNNEEDED_TIME)) == 2

    world.groups["md"].hold = Hold(HoldKind.SETTLING, "a machine has someone else's mark")
    assert world.says() == []
    world.remove("md", first)
    assert world.says() == [(FindingKind.SAME_REMOVAL, first)]
    world.groups["md"].hold = None
    assert world.says() == []
    assert [removal.node.name for removal in world.plan.scale_down.removals] == [second]


def test_a_rollout_and_a_stale_cache_are_no_news():
    world = DryWorld()
    (old,) = world.group("rolling", 1)
    world.groups["rolling"].hold = Hold(HoldKind.ROLLOUT, "it is rolling out")
    (idle,) = world.group("md", 1)
    world.says()
    assert world.says(UNNEEDED_TIME) == [(FindingKind.WOULD_REMOVE, idle)]

    world.snapshot.stale = ("pods",)
    world.change_node(old, uid="its-replacement")
    assert world.says() == []
    world.snapshot.stale = ()
    assert world.says() == []


def test_a_machine_that_never_came_would_be_removed():
    world = DryWorld()
    world.group("md")
    world.resize("md", 1)
    world.says()
    assert world.says(900) == [(FindingKind.WOULD_DISCARD, "md")]
    assert world.says() == []
    world.remove("md", world.groups["md"].instances[0].id)
    assert world.says() == []
