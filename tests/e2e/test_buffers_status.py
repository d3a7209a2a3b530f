"""The buffer controller against a real API server with no controllers, where objects stay as written."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES
from nodetide.capacity.buffers.resource_quotas import RESOURCE_QUOTAS
from nodetide.capacity.buffers.service import Buffers
from nodetide.kube import resources as kinds
from nodetide.model.settings import BufferSettings
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import ClusterApi, install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER
from tests.support.batch import on_each_crd
from tests.support.buffers import (
    CONTROLLER,
    INJECTION,
    WIDGETS,
    BufferProbe,
    buffer,
    buffer_definition,
    fixed,
    following,
    grant,
    pod_template,
    scale_widget,
    widget,
    widget_definition,
)
from tests.support.waiting import eventually

EVENT_DRIVEN = "EventDrivenReconciliation"
BOTH = BufferSettings(controller=True, injection=True)
LEAST_RULES = (
    ("autoscaling.x-k8s.io", "capacitybuffers", "list watch"),
    ("autoscaling.x-k8s.io", "capacitybuffers/status", "update"),
    ("", "podtemplates", "get list watch create update"),
    ("", "nodes resourcequotas", "list watch"),
    ("", "pods", "list watch create"),
    ("apps", "deployments", "list watch"),
    ("cluster.x-k8s.io", "*", "list watch"),
)


@asynccontextmanager
async def serving(client, settings=BOTH, *, leading=True):
    """The controller alone, in this process. Its `changes` are the demands at each `on_change`."""
    changes = []
    service = Buffers(client, settings, {}, lambda: changes.append(service.demands()))
    service.changes = changes
    tasks = [asyncio.create_task(service.watch())]
    try:
        await service.synced()
        tasks += [asyncio.create_task(service.lead())] if leading else []
        yield service
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def counts(service):
    return {demand.source.name: demand.count for demand in service.demands()}


def requests_of(managed):
    return managed["template"]["spec"]["containers"][0]["resources"]["requests"]


@on_each_crd
async def test_a_custom_kind_installed_after_start_up_is_followed_by_a_watch(
    control_plane, api, launch, source
):
    await install_definitions(api, ClusterApi().definitions())
    autoscaler = await launch(
        f"--kubeconfig={control_plane.kubeconfig_for(AUTOSCALER)}", CONTROLLER, INJECTION
    )
    await eventually(lambda: autoscaler.logged("capacitybuffers", "install the CRD"))
    await install_definitions(api, [buffer_definition(source)])
    buffers = BufferProbe(api)
    await manifests.create(
        api, following("half", WIDGETS, "web", percentage=50), following("blind", WIDGETS, "bare", replicas=1)
    )
    await buffers.not_ready("half", "the cluster has no kind Widget.example.com")

    await install_definitions(api, [widget_definition()])
    await manifests.create(api, widget("web", 10), widget("bare", 1, selector=""), manifests.pod("stranger"))
    await buffers.not_ready("half", 'Widget.example.com "web" has no pod yet')
    await buffers.not_ready("blind", "gives no pod selector")
    await buffers.delete("blind")

    pod = manifests.pod(
        "web-0", cpu="700m", labels={"app": "web"}, node_name="a", claims=["data-web-0", "shared"]
    )
    # The server merges these keys into the pod's selectors, and must still take the copy as a template.
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
    pod["spec"]["topologySpreadConstraints"] = [{**term, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    pod["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    await manifests.create(api, pod)
    await buffers.reaches("half", 5)
    await buffers.condition("half", EVENT_DRIVEN, "True")
    # A CRD that is just installed may refuse the first list.
    control_plane.audit.clear()
    managed = await buffers.managed("half")
    assert requests_of(managed)["cpu"] == "700m"
    assert "nodeName" not in managed["template"]["spec"]
    assert [volume["name"] for volume in managed["template"]["spec"]["volumes"]] == ["shared"]

    await scale_widget(api, "web", 21)
    await buffers.reaches("half", 11)

    await api.delete(kinds.PODS.path("default", "web-0"), {"gracePeriodSeconds": 0})
    await scale_widget(api, "web", 0)
    await buffers.change("half", replicas=2)
    await buffers.reaches("half", 2)
    assert await buffers.managed("half") == managed

    async def open_watches():
        lines = (await api.request("GET", "/metrics")).decode().splitlines()
        gauges = (line for line in lines if line.startswith("apiserver_longrunning_requests{"))
        return sum(int(line.split()[-1]) for line in gauges if 'resource="widgets"' in line)

    watching = await open_watches()
    await buffers.delete("half")
    await eventually(open_watches, equals=watching - 1)
    sent = Counter((entry.user, entry.verb, entry.resource) for entry in control_plane.audit.entries())
    assert sent[AUTOSCALER, "list", "widgets"] == 0


@on_each_crd
async def test_a_denied_custom_kind_is_polled_until_the_watch_is_granted(control_plane, api, launch, source):
    await install_definitions(
        api, [*ClusterApi().definitions(), buffer_definition(source), widget_definition()]
    )
    await manifests.create(
        api,
        *grant("user-a", "least", *LEAST_RULES),
        widget("web", 4),
        manifests.pod("web-0", labels={"app": "web"}),
        following("all", WIDGETS, "web", percentage=100),
        manifests.deployment("api", 6),
        following("other", kinds.DEPLOYMENTS, "api", percentage=50),
    )
    buffers = BufferProbe(api)
    await launch(
        f"--kubeconfig={control_plane.kubeconfig_for('user-a')}",
        CONTROLLER,
        "--leader-elect=false",
        "--write-status-configmap=false",
    )

    denied = await buffers.condition("all", EVENT_DRIVEN, "False")
    assert (denied["reason"], denied["message"]) == (
        "Forbidden",
        "No permission to list and watch widgets.example.com in all namespaces; polling its scale instead",
    )
    await buffers.not_ready("all", "no permission to get widgets.example.com/scale")
    await buffers.reaches("other", 3)
    await buffers.condition("other", EVENT_DRIVEN, "True")

    await manifests.create(api, *grant("user-a", "scale", ("example.com", "widgets/scale", "get")))
    await buffers.reaches("all", 4)
    await scale_widget(api, "web", 7)
    await buffers.reaches("all", 7)
    assert await buffers.condition("all", EVENT_DRIVEN, "False") == denied

    await manifests.create(api, *grant("user-a", "watch", ("example.com", "widgets", "list watch")))
    await buffers.condition("all", EVENT_DRIVEN, "True")
    entries = [entry for entry in control_plane.audit.entries() if entry.user == "user-a"]
    assert not [entry for entry in entries if "rbac" in entry.uri]


@on_each_crd
async def test_each_reference_is_sized_and_each_mistake_is_a_condition(control_plane, api, source):
    await install_definitions(api, [buffer_definition(source)])
    template = manifests.pod_template(cpu="250m", labels={"app": "x"})
    job = {"parallelism": 4, "template": {**template, "spec": {**template["spec"], "restartPolicy": "Never"}}}
    database = manifests.stateful_set("db", 3, storage_class="disk")
    database["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "data", "mountPath": "/d"}
    ]
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "300m"}, "max": {"cpu": "8"}}]}
    legacy = {"apiGroup": "core", "kind": "ReplicationController", "name": "rc"}
    await manifests.create(
        api,
        manifests.manifest("v1", "LimitRange", "defaults", "default", spec=defaults),
        manifests.manifest("batch/v1", "Job", "job", "default", spec=job),
        manifests.manifest(
            "v1", "ReplicationController", "rc", "default", spec={"replicas": 2, "template": template}
        ),
        database,
        pod_template("plain", cpu=""),
        pod_template("capacitybuffer-clash-pod-template", cpu="5"),
        buffer("limited", podTemplateRef={"name": "plain"}, replicas=10, limits={"cpu": 2}),
        following("job", kinds.JOBS, "job", percentage=50),
        following("db", kinds.STATEFUL_SETS, "db", percentage=100),
        following("rc", kinds.REPLICATION_CONTROLLERS, "rc", percentage=200),
        buffer("core", scalableRef=legacy, percentage=50),
        buffer("foreign", podTemplateRef={"name": "plain"}, replicas=1, provisioningStrategy="example.com/x"),
        buffer("shapeless"),
        buffer("no-template", podTemplateRef={"name": "late"}, replicas=1),
        buffer("clash", podTemplateRef={"name": "plain"}, replicas=1),
        buffer("vast", podTemplateRef={"name": "plain"}, replicas=2**31 - 1),
        following("no-target", kinds.DEPLOYMENTS, "gone", replicas=1),
        following("odd-name", kinds.DEPLOYMENTS, "a,b=c/..", replicas=1),
        following("no-scale", kinds.CONFIG_MAPS, "any", replicas=1),
        following("no-size", kinds.JOBS, "job"),
        *fixed("refused", 1, cpu="9"),
    )
    buffers = BufferProbe(api)
    async with control_plane.connect(AUTOSCALER) as client, serving(client) as service:
        await eventually(
            lambda: counts(service), equals={"limited": 6, "job": 2, "db": 3, "rc": 4, "core": 1}
        )
        for name, cause in {
            "shapeless": "set podTemplateRef or scalableRef",
            "no-template": 'Buffer not ready for provisioning: PodTemplate "late" was not found',
            "clash": "does not belong to this buffer",
            "vast": "2147483647 pods are more than the 1000000 that one buffer may hold",
            "no-target": 'Deployment.apps "gone" was not found',
            "odd-name": "was not found",
            "no-scale": "has no scale subresource",
            "no-size": "set replicas, percentage or limits",
            "refused": 'a dry run of its pod was refused: Pod "fake-pod" is invalid',
        }.items():
            await buffers.not_ready(name, cause)
        assert requests_of(await buffers.managed("clash"))["cpu"] == "5"
        assert await buffers.status("foreign") == {}
        assert "podTemplateRef" in await buffers.status("vast")
        (owner,) = (await buffers.managed("limited"))["metadata"]["ownerReferences"]
        assert (owner["kind"], owner["name"], owner["controller"]) == ("CapacityBuffer", "limited", True)

        await manifests.create(api, pod_template("late"))
        await api.patch(kinds.STATEFUL_SETS.path("default", "db"), {"spec": {"replicas": 5}})
        await api.delete(kinds.JOBS.path("default", "job"), {"propagationPolicy": "Background"})
        await buffers.change("rc", provisioningStrategy="example.com/x")
        await buffers.change("core", percentage=0)
        await eventually(lambda: counts(service), equals={"limited": 6, "db": 5, "no-template": 1})
        await eventually(lambda: buffers.status("rc"), equals={})
        assert (await buffers.condition("core", "Provisioning", "False"))["reason"] == "BufferIsEmpty"
        assert (await buffers.condition("job", "Provisioning", "False"))[
            "reason"
        ] == "NotReadyForProvisioning"


@pytest.mark.flags("capacity-buffer-pod-dry-run-enabled")
async def test_buffers_share_a_quota_in_order_and_need_no_dry_run(control_plane, api):
    await install_definitions(api, [buffer_definition()])
    hard = {"requests.cpu": "10"}
    status = {"hard": hard, "used": {"requests.cpu": "2"}}
    quota = manifests.manifest("v1", "ResourceQuota", "team", "default", spec={"hard": hard}, status=status)
    await manifests.create(api, quota, *fixed("a", 5, cpu="1"), *fixed("b", 5, cpu="1"))
    buffers, settings = BufferProbe(api), BufferSettings(controller=True, injection=True, dry_run=False)
    async with control_plane.connect(AUTOSCALER) as client, serving(client, settings) as service:
        await eventually(lambda: counts(service), equals={"a": 5, "b": 3})
        limited = await buffers.condition("b", "LimitedByQuotas", "True")
        assert limited["message"] == "Buffer replicas limited from 5 to 3 due to quotas: team"
        assert max(sum(demand.count for demand in demands) for demands in service.changes) == 8

        used = {"status": {"used": {"requests.cpu": "6"}}}
        await api.patch(RESOURCE_QUOTAS.path("default", "team", "status"), used)
        await eventually(lambda: counts(service), equals={"a": 4})
        await buffers.delete("a")
        await buffers.reaches("b", 4)
        await api.delete(RESOURCE_QUOTAS.path("default", "team"))
        await buffers.reaches("b", 5)
        await buffers.condition("b", "LimitedByQuotas", "False")
    assert not [
        entry for entry in control_plane.audit.entries() if entry.resource == "pods" and entry.is_write
    ]


async def test_room_outlasts_conflicts_errors_and_a_handover_without_needless_writes(api, proxy):
    await install_definitions(api, [buffer_definition()])
    await manifests.create(api, *fixed("spare", 3, cpu="1"))
    buffers = BufferProbe(api)
    theirs = {"type": "Audited", "status": "True", "reason": "Yes", "message": ""}
    theirs["lastTransitionTime"] = "2024-01-01T00:00:00Z"

    def writes():
        sent = (each for each in proxy.requests if each.method in ("PUT", "POST") and not each.query)
        return Counter(each.path.rpartition("/")[2] for each in sent)

    async with proxy.connect() as client, serving(client, leading=False) as standby:
        proxy.on("PUT", "/status$").before(lambda _: buffers.set_status("spare", conditions=[theirs]))
        async with serving(client) as leader:
            await eventually(lambda: counts(leader), equals={"spare": 3})
            assert theirs in (await buffers.status("spare"))["conditions"]
            assert writes() == {"podtemplates": 1, "status": 2}

            failing = proxy.on("POST", "/pods$", times=None).answer(500)
            larger = {"template": pod_template("spare", cpu="2")["template"]}
            await api.patch(POD_TEMPLATES.path("default", "spare"), larger)
            await failing.reached(2)
            await buffers.condition("spare", "ReadyForProvisioning", "True")
            failing.release()
            await eventually(lambda: leader.demands()[0].sample.shape.requests["cpu"], equals=2000)

            await api.delete(POD_TEMPLATES.path("default", "capacitybuffer-spare-pod-template"))
            await eventually(lambda: buffers.managed("spare"))
            await api.patch(BUFFERS.path("default", "spare"), {"metadata": {"labels": {"team": "a"}}})
            await eventually(leader.confirm)
            sizes = [
                (each.count, each.sample.shape.requests["cpu"]) for (each,) in filter(None, leader.changes)
            ]
            assert sizes == [(3, 1000), (3, 2000)]
            assert all(leader.changes[-2:])

        assert standby.demands() == leader.demands()
        before = writes()
        async with serving(client) as successor:
            assert successor.demands() == leader.demands()
            await eventually(successor.confirm)
        assert writes() == before


async def test_a_failing_api_delays_start_up_only_briefly_and_is_stale_until_it_answers(
    api, proxy, monkeypatch
):
    monkeypatch.setattr("nodetide.capacity.buffers.service.START_WITHIN", 0.2)
    await install_definitions(api, [buffer_definition()])
    await manifests.create(api, *fixed("spare", 3))
    failing = proxy.on("GET", "/resourcequotas$", times=None).answer(500)
    async with proxy.connect() as client, serving(client) as service:
        await eventually(service.stale, equals=("resourcequotas",))
        assert not await service.confirm()
        failing.release()
        await eventually(lambda: counts(service), equals={"spare": 3})
        assert service.stale() == ()
