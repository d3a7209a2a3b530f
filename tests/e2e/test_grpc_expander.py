"""`--expander=grpc`, against a server on loopback."""

import grpc
import pytest

from nodetide.rpc import expander_pb2 as wire
from nodetide.rpc.objects_pb2 import Node, Pod
from nodetide.sandbox.certificates import issue_certificates
from nodetide.sandbox.control_plane import LOOPBACK
from tests.support.autoscaler import NO_SCALE_DOWN
from tests.support.waiting import eventually

PROBLEMS = "nodetide_grpc_expander_problems_total"


class ExpanderServer:
    def __init__(self):
        self.allowed = ["large"]
        self.most_pods = 100
        self.requests = []

    async def best_options(self, request, context):
        if any(len(each.pods) > self.most_pods for each in request.options):
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too large")
        self.requests.append(request)
        return wire.Reply(options=[wire.Option(group_id=group_id(name)) for name in self.allowed])


def group_id(name):
    return f"MachineDeployment/default/{name}"


@pytest.fixture
async def expander(cluster, tmp_path):
    """Left to itself, Nodetide would put the three waiting pods on three small nodes."""
    await cluster.add_group("small", cpu="2")
    await cluster.add_group("large", cpu="16")
    await cluster.deploy("web", 3, cpu="1500m", annotations={"team": "only-the-api-server-knows"})
    await cluster.wait_for_unschedulable("web", 3)

    served, issued, server = ExpanderServer(), issue_certificates(), grpc.aio.server()
    handler = grpc.unary_unary_rpc_method_handler(
        served.best_options, wire.Request.FromString, wire.Reply.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("grpcplugin.Expander", {"BestOptions": handler})]
    )
    credentials = grpc.ssl_server_credentials([(issued.key.encode(), issued.certificate.encode())])
    port = server.add_secure_port(f"{LOOPBACK}:0", credentials)
    (authority := tmp_path / "ca.crt").write_text(issued.authority)
    served.flags = (
        "--expander=grpc,least-waste",
        f"--grpc-expander-url={LOOPBACK}:{port}",
        f"--grpc-expander-cert={authority}",
        NO_SCALE_DOWN,
    )
    served.stop = lambda: server.stop(None)
    await server.start()
    yield served
    await served.stop()


@pytest.mark.flags("grpc-expander-url", "grpc-expander-cert")
async def test_the_server_sees_whole_pods_vetoes_and_then_chooses(cluster, expander, autoscale):
    expander.allowed = []
    autoscaler = await autoscale(*expander.flags)
    (event, *_) = await eventually(lambda: cluster.events("NotTriggerScaleUp"))
    assert ("gRPC expander" in event["message"], cluster.scale_writes()) == (True, [])

    request = expander.requests[0]
    options = {each.group_id: each for each in request.options}
    assert {key: each.nodes for key, each in options.items()} == {group_id("small"): 3, group_id("large"): 1}
    pods = options[group_id("large")].pods
    assert {Pod.FromString(each).metadata.name for each in pods} == (await cluster.pods("web")).keys()
    assert all(b"only-the-api-server-knows" in each for each in pods)
    assert Node.FromString(request.templates[group_id("large")]).status.capacity["cpu"].text == "16000m"
    assert (request.old_templates, options[group_id("large")].old_pods) == (request.templates, pods)

    expander.allowed = ["large"]
    await cluster.wait_for_running("web", 3)
    assert (cluster.scale_writes(), await autoscaler.metric(PROBLEMS)) == ([("large", 1)], 0)


@pytest.mark.parametrize(
    ("fault", "said", "written"),
    [
        ("down", "UNAVAILABLE", ("small", 3)),
        ("unknown groups", "not offered", ("small", 3)),
        ("size limit", "one pod of each workload", ("large", 1)),
    ],
)
async def test_a_server_in_trouble_delays_no_pod_and_is_reported(
    cluster, expander, autoscale, fault, said, written
):
    if fault == "down":
        await expander.stop()
    elif fault == "unknown groups":
        expander.allowed = ["other"]
    else:
        expander.most_pods = 1
    autoscaler = await autoscale(*expander.flags)
    await cluster.wait_for_running("web", 3)
    (event, *_) = await eventually(lambda: cluster.events("GrpcExpanderFailed"))
    assert (cluster.scale_writes(), said in event["message"]) == ([written], True)
    assert await autoscaler.metric(PROBLEMS) > 0
