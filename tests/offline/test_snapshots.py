import io
import json
from datetime import UTC, datetime

import pytest

from nodetide import api
from nodetide.kube.decode.readers import READERS
from nodetide.kube.files import read_files
from nodetide.kube.files.snapshots import Gap, Header
from nodetide.offline.snapshot_file import SnapshotWriter, replacing
from nodetide.providers.clusterapi.offline import OfflineClusterApi
from nodetide.providers.clusterapi.settings import ClusterApiSettings
from nodetide.sandbox import manifests
from tests.offline.building import DEMO, SAMPLE, added
from tests.referee.generate import generate
from tests.support.buffers import INJECTION


def edited(path, **fields):
    return json.loads(path.read_text()) | fields


def test_version_1_opens_and_replays_at_its_own_time():
    plan = api.plan(api.read_files(SAMPLE), "--scale-down-unneeded-time=1h")
    assert plan.report.basis.time == "2026-12-25T14:37:38Z"
    assert [(fate.node, fate.seconds_left) for fate in plan.report.removable] == [("idle-db132-pcf8h8", 3599)]
    assert plan.explain_group("forgotten").new_node.allocatable["cpu"] == "2"
    due = api.plan(api.read_files(SAMPLE), "--scale-down-unneeded-time=1s").report.removable
    assert [(fate.verdict, fate.reason) for fate in due] == [("Remove", "Empty")]


def test_the_timers_of_an_autoscaler_that_stopped_long_ago_are_dropped(plan):
    (fate,) = plan(edited(SAMPLE, time="2027-01-01T00:00:00Z")).report.removable
    assert fate.seconds_left == 600


def test_a_cool_down_that_outlasts_the_timer_is_the_time_until_a_node_goes(plan):
    flags = ["--scale-down-unneeded-time=1m", "--scale-down-delay-after-add=20m"]
    (fate,) = plan(SAMPLE, manifests.pod("app"), flags=flags).report.removable
    assert (fate.reason, fate.seconds_left) == ("WaitingForCooldown", 1200)


def test_what_might_not_be_read_has_the_effect_that_it_has_in_the_loop(plan):
    blind = plan(
        edited(SAMPLE, denied=["CapacityBuffer"]), flags=[INJECTION, "--scale-down-unneeded-time=1s"]
    )
    assert [fate.reason for fate in blind.report.removable] == ["WaitingForFreshCache"]
    gap = dict(zip(Gap.__struct_fields__, ("Machine", "", "no permission"), strict=True))
    held = plan(edited(SAMPLE, gaps=[gap]), manifests.pod("app"))
    assert (added(held), held.explain_group("forgotten").summary) == ({}, "It cannot grow: no permission.")


def test_its_discovery_applies_unless_a_flag_says_otherwise(plan):
    elsewhere = edited(SAMPLE, discovery=["clusterapi:clusterName=other"])
    assert plan(elsewhere).report.basis.groups == 0
    assert plan(elsewhere, flags=["--node-group-auto-discovery=clusterapi:"]).report.basis.groups == 2


def test_a_later_version_a_cut_file_and_a_second_snapshot_are_refused(plan, tmp_path):
    with pytest.raises(api.UserError, match="has version 2, and this release reads version 1"):
        plan(edited(SAMPLE, version=2))
    with pytest.raises(api.UserError, match="a second snapshot"):
        plan(SAMPLE, DEMO)
    (tmp_path / "cut.json").write_text("\n".join(SAMPLE.read_text().splitlines()[:5]))
    with pytest.raises(api.UserError, match=r"cut\.json: line 5: .* cut off"):
        plan(tmp_path / "cut.json")


def test_redaction_loses_nothing_that_a_decision_reads(write, tmp_path):
    def decoded(path):
        return [(found.kind, found.key, found.decode()) for found in read_files([str(path)])]

    whole, file = write(*generate(0, nodes=24, pending=600), *generate(1, nodes=8, pending=100)), io.BytesIO()
    writer = SnapshotWriter(file, OfflineClusterApi(ClusterApiSettings()))
    for found in read_files([str(whole)]):
        writer.add(found)
    writer.finish(Header(datetime.now(UTC)))
    (tmp_path / "snapshot.json").write_bytes(file.getvalue())
    assert decoded(tmp_path / "snapshot.json") == decoded(whole)
    assert len(writer.counts) > len(READERS) // 3


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "cluster.json"
    with replacing(str(path)) as file:
        file.write(b"first")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), replacing(str(path)):
        raise KeyboardInterrupt
    assert [(each.read_text(), each.stat().st_mode & 0o077) for each in tmp_path.iterdir()] == [("first", 0)]
    with pytest.raises(api.UserError, match="cannot write"), replacing(str(tmp_path / "no" / "folder")):
        pass
