"""Which group grows, and how similar groups share."""

import pytest

from nodetide.model.expansion import ExpanderAnswers
from nodetide.model.node import HOSTNAME, ZONE
from nodetide.planning.scale_up.expanders import priority_problem
from nodetide.report.wording import why_not
from nodetide.sandbox import manifests
from tests.support.world import GPU, World, near, waiting

BALANCE = "--balance-similar-node-groups"
GRPC = "--grpc-expander-url=expander:443", "--grpc-expander-cert=ca.crt"


def three_sizes(*flags):
    world = World(*flags)
    world.group("snug", cpu="2", memory="4Gi", max_size=3)
    world.group("medium", cpu="5", memory="16Gi")
    world.group("huge", cpu="64", memory="256Gi")
    world.pods("web", 4, cpu="2", memory="4Gi")
    return world


def prioritise(world, text):
    name = "cluster-autoscaler-priority-expander"
    world.put(manifests.manifest("v1", "ConfigMap", name, "kube-system", data={"priorities": text}))


@pytest.mark.flags("expander")
@pytest.mark.parametrize(
    ("chain", "grown"),
    [
        ("least-waste", {"snug": 3, "medium": 1}),
        ("least-nodes", {"huge": 1}),
        ("most-pods,least-waste", {"medium": 2}),
        ("most-pods,least-nodes", {"huge": 1}),
    ],
)
def test_each_expander_breaks_the_ties_of_the_one_before(chain, grown):
    assert three_sizes(f"--expander={chain}").growth() == grown


def test_random_follows_the_seed_and_reaches_every_group():
    world = three_sizes("--expander=most-pods,random")
    chosen = [world.decide(seed=seed).scale_up.resizes[0].group_id for seed in (*range(20), 0)]
    assert set(chosen) == {"medium", "huge"}
    assert chosen[0] == chosen[-1]


@pytest.mark.parametrize(
    ("text", "grown", "problem"),
    [
        ("10: ['.*']\n50: [ediu]", {"medium": 2}, None),
        ("'7':\n  - ^[[:alpha:]]{4}\\z\n", {"snug": 3, "huge": 1}, "PriorityConfigMapNotMatchedGroup"),
        ("-2: [huge]", {"snug": 3, "medium": 1}, "PriorityConfigMapNoGroupMatched"),
        ("10: ['(']", {"snug": 3, "medium": 1}, "PriorityConfigMapInvalid"),
        ("just words", {"snug": 3, "medium": 1}, "PriorityConfigMapInvalid"),
        (None, {"snug": 3, "medium": 1}, "PriorityConfigMapInvalid"),
    ],
)
def test_priority(text, grown, problem):
    world = three_sizes("--expander=priority,least-waste")
    if text:
        prioritise(world, text)
    found = priority_problem(world.snapshot.priorities, world.decide())
    assert (found and found[0]) == problem
    assert world.growth() == grown


def asking(world, choose):
    """Decides until no question is left. Returns the decision, and each question as nodes by group."""
    answers = world.snapshot.expander_answers = ExpanderAnswers(reachable=True)
    asked = []
    while question := (decided := world.decide()).scale_up.question:
        asked.append({each.group_id: each.nodes for each in question.proposals})
        answers.given[question.key] = frozenset(choose(asked[-1]))
    return decided, asked


def targets(decided):
    return {each.group_id: each.target for each in decided.scale_up.resizes}


def test_nothing_is_bought_while_the_external_expander_has_yet_to_answer():
    world = three_sizes(*GRPC, "--expander=grpc")
    world.snapshot.expander_answers = ExpanderAnswers(reachable=True)
    decided = world.decide()
    assert (targets(decided), waiting(decided)) == ({}, {"AwaitsExpander": 4})
    assert set(decided.scale_up.question.templates) == {"snug", "medium", "huge"}


@pytest.mark.parametrize(
    ("chain", "allowed", "grown", "first_question"),
    [
        ("grpc", {"huge"}, {"huge": 1}, {"snug": 3, "medium": 2, "huge": 1}),
        ("grpc,least-waste", {"huge", "medium"}, {"medium": 2}, {"snug": 3, "medium": 2, "huge": 1}),
        ("most-pods,grpc", {"huge", "snug"}, {"huge": 1}, {"medium": 2, "huge": 1}),
        ("least-nodes,grpc", set(), {"huge": 1}, None),
    ],
)
def test_the_external_expander_is_one_link_of_the_chain(chain, allowed, grown, first_question):
    decided, asked = asking(three_sizes(*GRPC, f"--expander={chain}"), lambda _: allowed)
    assert (targets(decided), next(iter(asked), None)) == (grown, first_question)


def test_an_empty_answer_vetoes_even_the_only_group_and_says_so():
    world = World(*GRPC, "--expander=grpc")
    world.group("only")
    world.pods("web", 2, cpu="3")
    decided, asked = asking(world, lambda _: ())
    assert (targets(decided), waiting(decided), asked) == ({}, {"VetoedByExpander": 2}, [{"only": 2}])
    assert "gRPC expander" in why_not(decided.scale_up.waiting[0])


def test_an_external_expander_out_of_reach_leaves_the_choice_to_the_next():
    assert three_sizes(*GRPC, "--expander=grpc,least-nodes").growth() == {"huge": 1}


def zones(*flags, c=None, sizes=(0, 0, 0), pods=6):
    world = World(*flags)
    for zone, size in zip("abc", sizes, strict=True):
        looks = (c or {}) if zone == "c" else {}
        nodes = world.group(
            zone, size, **looks | {"labels": {ZONE: zone, "team": "x", **looks.get("labels", {})}}
        )
        world.pods("filler", on=nodes, cpu="4")
    world.pods("web", pods, cpu="3", memory="8Gi")
    return world


@pytest.mark.flags("balance-similar-node-groups")
def test_balancing_fills_the_smallest_groups_first():
    assert zones(sizes=(3, 1, 0)).growth() == {"c": 6}
    assert zones(BALANCE, sizes=(3, 1, 0), pods=5).growth() == {"b": 3, "c": 3}


def test_balancing_passes_over_a_group_that_is_full_or_unfit():
    assert zones(BALANCE, c={"max_size": 1}, pods=7).growth() == {"a": 3, "b": 3, "c": 1}
    assert zones(BALANCE, c={"taints": ["no:NoSchedule"]}).growth() == {"a": 3, "b": 3}


def test_balancing_follows_the_expander_whichever_of_the_similar_groups_it_prefers():
    world = zones(BALANCE, "--expander=priority")
    world.group("other", cpu="3", memory="8Gi")
    prioritise(world, "10: [other]\n20: [^c]")
    assert world.growth() == {"a": 2, "b": 2, "c": 2}


@pytest.mark.flags("balancing-ignore-label", "balancing-label", "memory-difference-ratio")
@pytest.mark.flags("max-allocatable-difference-ratio", "max-free-difference-ratio")
@pytest.mark.parametrize(
    ("difference", "flags"),
    [
        ({"labels": {"rack": "9"}}, ["--balancing-ignore-label=rack"]),
        ({"labels": {"rack": "9"}, "cpu": "5"}, ["--balancing-label=team"]),
        ({"memory": "16.5Gi"}, ["--memory-difference-ratio=0.04"]),
        (
            {"allocatable": {"cpu": "3500m"}},
            ["--max-allocatable-difference-ratio=0.2", "--max-free-difference-ratio=0.2"],
        ),
    ],
)
def test_a_group_that_differs_joins_in_only_if_every_flag_allows(difference, flags):
    for fewer in ([flag for flag in flags if flag != left_out] for left_out in flags):
        assert len(zones(BALANCE, *fewer, c=difference).growth()) < 3
    assert zones(BALANCE, *flags, c=difference).growth() == {"a": 2, "b": 2, "c": 2}


def test_a_priority_pattern_that_would_backtrack_without_end_is_matched():
    world = three_sizes("--expander=priority")
    world.group("MachineDeployment/default/" + "a" * 40)
    prioritise(world, "10: [huge]\n50: ['.*/([a-z0-9]+-?)+-spot$']")
    assert world.growth() == {"huge": 1}


@pytest.mark.parametrize(
    "text",
    [
        "50: ['a{99999999999999999999}']",
        "50: ['a{1,99999999999999999999}']",
        "50: ['(?=lookahead)']",
        r"50: ['\pL{1000}']",
        '50: ["\\ud800"]',
        "0: &p [" + "a," * 100 + "]\n" + "".join(f"{n}: *p\n" for n in range(1, 100)),
    ],
    ids=["repeat", "range", "lookahead", "large", "surrogate", "many"],
)
def test_a_bad_priority_pattern_is_reported_and_the_last_good_priorities_stay(text, capfd):
    world = three_sizes("--expander=priority,least-waste")
    for version in ("10: [huge]", text, text + "\n"):
        prioritise(world, version)
    reason, message = priority_problem(world.snapshot.priorities, world.decide())
    assert reason == "PriorityConfigMapInvalid"
    assert "keeps its last valid priorities" in message
    assert world.growth() == {"huge": 1}
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("pattern", ["[a{%s}]", r"\Qa{%s}", r"a\{%s}", "a{0%s}"])
def test_a_long_number_that_is_no_repeat_count_is_plain_text_as_in_go(pattern):
    world = World()
    prioritise(world, f"1: ['{pattern % ('9' * 20)}']")
    assert world.snapshot.priorities.fault == ""


def with_gpus(*flags):
    world = World(*flags)
    world.group("eight-gpus", cpu="96", memory="384Gi", resources={GPU: "8"})
    world.group("one-gpu", cpu="4", memory="16Gi", resources={GPU: "1"})
    return world


def test_a_pod_that_asks_only_for_a_gpu_gets_the_small_machine():
    world = with_gpus()
    world.pods("train", cpu="", memory="", resources={GPU: "1"})
    assert world.growth() == {"one-gpu": 1}


def test_plain_pods_fill_the_gaps_of_gpu_nodes_and_get_one_only_as_a_last_resort():
    world = with_gpus()
    world.group("plain", cpu="16", memory="256Gi", max_size=1)
    world.pods("train", cpu="1", resources={GPU: "1"})
    world.pods("web", 6, cpu="3", memory="12Gi")
    assert world.growth() == {"one-gpu": 1, "plain": 1}
    world.pods("more", cpu="4", memory="16Gi")
    assert world.growth(after=1) == {"one-gpu": 2}


def test_gpu_pods_do_not_go_before_pods_of_higher_priority():
    world = World()
    world.group("plain", max_size=1)
    world.group("gpu", resources={GPU: "1"}, max_size=1)
    world.pods("critical", 2, cpu="3", spec={"priority": 1000})
    world.pods("train", cpu="3", resources={GPU: "1"})
    assert [each.share.demand.sample.labels["app"] for each in world.decide().scale_up.waiting] == ["train"]


def test_under_a_limit_one_gpu_pod_does_not_push_the_plain_ones_onto_gpu_machines():
    world = with_gpus("--cores-total=0:16")
    world.group("plain", cpu="16", memory="64Gi")
    world.pods("web", 16, cpu="1", memory="4Gi")
    world.pods("train", cpu="1", resources={GPU: "1"})
    assert world.growth() == {"plain": 1}


@pytest.mark.parametrize(("resources", "chosen"), [({}, "plain"), ({GPU: "1"}, "one-gpu")])
def test_pods_that_need_each_other_get_a_gpu_machine_only_if_one_of_them_asks(resources, chosen):
    world = with_gpus()
    world.group("plain", cpu="8", memory="32Gi")
    world.pods("server", cpu="2", memory="8Gi")
    world.pods("client", cpu="2", memory="8Gi", resources=resources, spec=near("server", HOSTNAME))
    assert world.growth() == {chosen: 1}


def test_a_gpu_group_of_higher_priority_is_still_preferred():
    world = with_gpus("--expander=priority,least-waste")
    world.group("plain")
    prioritise(world, "50: [one-gpu]\n10: ['.*']")
    world.pods("web", cpu="3")
    assert world.growth() == {"one-gpu": 1}


@pytest.mark.parametrize("requests", [{"cpu": "", "memory": ""}, {"cpu": "5", "memory": "1Gi"}])
def test_a_huge_machine_is_not_taken_for_wasting_a_smaller_fraction(requests):
    world = World()
    world.group("huge", cpu="16", memory="1000Gi")
    world.group("plain", cpu="8", memory="32Gi")
    world.pods("web", 3, **requests)
    assert list(world.growth()) == ["plain"]


@pytest.mark.parametrize(("nodes", "chosen"), [(0, "two"), (100, "sixteen")])
def test_price_weighs_the_price_with_a_size_that_suits_the_cluster(nodes, chosen):
    world = World("--expander=price")
    for number in range(nodes):
        world.node(f"other-{number}", cordoned=True)
    world.group("two", cpu="2", price=0.1)
    world.group("two-dear", cpu="2", price=0.2)
    world.group("sixteen", cpu="16", price=0.6)
    world.group("gpu", cpu="16", resources={GPU: "1"}, price=0.05)
    world.pods("web", cpu="1")
    assert world.growth() == {chosen: 1}
