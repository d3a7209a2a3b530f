"""The alerts and the dashboard, held against promtool and a live scrape."""

import json
import re

import pytest
import yaml

from tests.chart.helm import FULL_NAME, NAMESPACE, ROOT, Refused, run
from tests.support.waiting import eventually

CA = "cluster_autoscaler_"
# The Cluster Autoscaler's names, which have to stay as they are.
COUNT_GAUGES = """nodes node_groups unschedulable_pods skipped_pods max_nodes node_taints unneeded_nodes
    unremovable_nodes overflowing_controllers node_group_min node_group_max node_group_target"""
COUNT_COUNTERS = "old_unregistered_nodes_removed skipped_scale_events"
EXCUSED = {
    f'{CA}{name}_count non-histogram and non-summary metrics should not have "_count" suffix'
    for name in (COUNT_GAUGES + " " + COUNT_COUNTERS).split()
} | {f'{CA}{name}_count counter metrics should have "_total" suffix' for name in COUNT_COUNTERS.split()}

# An hour of a healthy leader, sampled each minute.
HEALTHY = {
    f'{CA}last_activity{{activity="main"}}': "0+60x60",
    f'{CA}last_activity{{activity="mainSuccessful"}}': "0+60x60",
    f"{CA}cluster_safe_to_autoscale{{}}": "1+0x60",
    "nodetide_stale_caches{}": "0+0x55 1+0x5",
    f'{CA}node_groups_count{{node_group_type="autoscaled"}}': "2+0x60",
    f'{CA}node_groups_count{{node_group_type="autoprovisioned"}}': "0+0x60",
    f'{CA}unschedulable_pods_count{{type="unschedulable"}}': "0+0x50 9+0x10",
    f'{CA}failed_scale_ups_total{{reason="timeout"}}': "3+0x60",
    f'{CA}evicted_pods_total{{eviction_result="failed"}}': "0+0x30 1+0x30",
    f'{CA}nodes_count{{state="longUnregistered"}}': "0+0x60",
    f'{CA}nodes_count{{state="ready"}}': "11+0x60",
    'nodetide_kept_nodes{reason="NotAutoscaled"}': "3+0x60",
    f"{CA}max_nodes_count{{}}": "10+0x60",
}
# For each alert: the one series that goes wrong, its values, and the labels that the alert takes from it.
FAULTS = {
    "NodetideNoLeader": (
        f'{CA}last_activity{{activity="main"}}',
        "0+60x30",
        {"activity": "main", "service": FULL_NAME},
    ),
    "NodetideNotDeciding": (f'{CA}last_activity{{activity="mainSuccessful"}}', "0+0x60", {}),
    "NodetideClusterUnhealthy": (f"{CA}cluster_safe_to_autoscale{{}}", "0+0x60", {}),
    "NodetideStaleCaches": ("nodetide_stale_caches{}", "1+0x60", {}),
    "NodetideNoNodeGroups": (f'{CA}node_groups_count{{node_group_type="autoscaled"}}', "0+0x60", {}),
    "NodetidePodsUnschedulable": (f'{CA}unschedulable_pods_count{{type="unschedulable"}}', "1+0x60", {}),
    "NodetideScaleUpFailing": (
        f'{CA}failed_scale_ups_total{{reason="timeout"}}',
        "0+0x50 1+0x10",
        {"reason": "timeout"},
    ),
    "NodetideMachinesUnregistered": (f'{CA}nodes_count{{state="longUnregistered"}}', "1+0x60", {}),
    "NodetideEvictionsFailing": (f'{CA}evicted_pods_total{{eviction_result="failed"}}', "0+1x60", {}),
    "NodetideNearNodeLimit": (f'{CA}nodes_count{{state="ready"}}', "13+0x60", {}),
}


@pytest.fixture
async def monitoring(helm):
    """The rule file, and the dashboard's queries."""
    rendered = await helm.render(prometheusRule={"enabled": True}, grafanaDashboard={"enabled": True})
    dashboard = json.loads(rendered.one("ConfigMap")["data"]["nodetide.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return rendered.one("PrometheusRule")["spec"], queries


async def test_promtool_accepts_the_alerts_and_the_dashboards_queries(monitoring, promtool, tmp_path):
    rules, queries = monitoring
    records = [
        {"record": f"panel:{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(queries)
    ]
    path = tmp_path / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [*rules["groups"], {"name": "dashboard", "rules": records}]}))
    assert f"{len(FAULTS) + len(queries)} rules found" in await run(promtool, "check", "rules", path)


async def test_each_fault_fires_its_alert_and_no_other(monitoring, promtool, tmp_path):
    rules, _ = monitoring
    alerts = {rule["alert"]: rule for rule in rules["groups"][0]["rules"]}
    assert alerts.keys() == FAULTS.keys()

    def of(service, series):
        scraped = f'{{namespace="{NAMESPACE}",service="{service}",'
        return [{"series": name.replace("{", scraped), "values": values} for name, values in series.items()]

    def case(series, firing):
        checks = [
            {"eval_time": "1h", "alertname": name, "exp_alerts": firing.get(name, [])} for name in alerts
        ]
        return {"interval": "1m", "input_series": series, "alert_rule_test": checks}

    all_wrong = {series: values for series, values, _ in FAULTS.values()}
    cases = [case(of(FULL_NAME, HEALTHY) + of("another-release", all_wrong), {})]
    for name, (series, values, labels) in FAULTS.items():
        alert = {
            "exp_labels": alerts[name]["labels"] | labels,
            "exp_annotations": alerts[name]["annotations"],
        }
        cases.append(case(of(FULL_NAME, HEALTHY | {series: values}), {name: [alert]}))
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": cases}))
    assert "SUCCESS" in await run(promtool, "test", "rules", tmp_path / "cases.yaml")


async def test_a_live_scrape_is_valid_and_has_every_series_in_use(cluster, autoscale, monitoring, promtool):
    await cluster.add_group("md")
    await cluster.deploy("web")
    autoscaler = await autoscale("--emit-per-nodegroup-metrics", "--node-removal-latency-tracking-enabled")
    await cluster.wait_for_running("web", 1)
    await cluster.undeploy("web")
    await eventually(
        lambda: autoscaler.metric("function_duration_seconds_count", function="scaleDown:nodeDeletion")
    )
    _, scrape = await autoscaler.get("/metrics")

    with pytest.raises(Refused) as lint:
        await run(promtool, "check", "metrics", given=scrape)
    assert set() < set(str(lint.value).splitlines()) <= EXCUSED

    manual = (ROOT / "docs/observability.md").read_text().partition("| `function` | The step |")[2]
    steps = re.findall(r"`([\w:]+)`", "".join(re.findall(r"(?m)^\|.*?\|", manual.partition("\n\n")[0])))
    assert set(re.findall(r'function="(.*?)"', scrape)) == set(steps)

    rules, queries = monitoring
    live = [
        (name, dict(re.findall(r'(\w+)="(.*?)"', labels)))
        for name, labels in re.findall(r"(?m)^(\w+)(\S*) ", scrape)
    ]
    for query in [*queries, *(rule["expr"] for rule in rules["groups"][0]["rules"])]:
        selectors = re.findall(r"(\w+)\{(.*?)\}", query)
        assert len(selectors) == len(re.findall(r"\b(?:cluster_autoscaler|nodetide|process)_", query)) > 0
        for name, matchers in selectors:
            have = {pair for each, labels in live if each == name for pair in [("", ""), *labels.items()]}
            assert have, f"{name} is not exported"
            assert wanted(matchers) <= have, query
            grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
            assert grouped - {"instance"} <= {label for label, _ in have}, query


def wanted(matchers):
    """The labels and values that a selector names, without those that Prometheus adds."""
    return {
        (label, value)
        for label, values in re.findall(r'(\w+)(?:=|!=|=~)"(.*?)"', matchers)
        for value in values.split("|")
        if label not in ("namespace", "service", "job")
    }
