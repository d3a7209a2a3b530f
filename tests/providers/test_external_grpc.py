"""Old and new servers, TLS, and all that a server or its configuration can get wrong."""

from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from nodetide.model.errors import UserError
from nodetide.model.groups import GroupOptions, InstanceState
from nodetide.model.node import Node
from nodetide.model.settings import Settings
from nodetide.providers.externalgrpc import decoding
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.providers.externalgrpc.config import GrpcConfig, read_config
from nodetide.rpc import expander_pb2, objects_pb2
from nodetide.sandbox.certificates import issue_certificates
from tests.support.grpc_server import GrpcServer, ServedGroup, template_node


async def listed(provider, nodes=()):
    provider.listing({each.name: each for each in nodes})
    await provider.confirm()
    return provider.listing()


def node(machine):
    return Node(machine, uid=machine, provider_id=machine)


@pytest.mark.parametrize("field", ["node", "old_node"])
async def test_a_template_is_read_from_the_new_field_or_the_old(grpc_server, connect, field):
    reply = wire.TemplateReply(**{field: template_node("8", {"pool": "a"}, ["db"])})
    grpc_server.groups["g"] = ServedGroup(template=reply)
    async with connect(*grpc_server.flags) as provider:
        declared = (await listed(provider)).groups[0].declared.node
    assert (declared.allocatable["cpu"], declared.labels["pool"], declared.taints[0].key) == (8000, "a", "db")


@pytest.mark.parametrize(
    ("template", "why"),
    [
        (None, "does not implement"),
        (wire.TemplateReply(node=b"\xff\xff"), "not a Node in protobuf"),
        (wire.TemplateReply(), "states no capacity"),
        (wire.TemplateReply(node=template_node("many")), "cannot be read"),
    ],
)
async def test_a_garbled_template_costs_only_that_template(grpc_server, connect, template, why):
    grpc_server.groups = {
        "bad": ServedGroup(template=template),
        "good": ServedGroup(template=wire.TemplateReply(node=template_node())),
    }
    async with connect(*grpc_server.flags) as provider:
        bad, good = (await listed(provider)).groups
    assert (bad.declared, why in bad.undeclared, bool(good.declared)) == (None, True, True)


def test_durations_are_sent_in_both_forms_read_from_either_and_never_taken_for_zero():
    sent = decoding.defaults(Settings())
    assert (sent.provision_time.seconds, sent.old_provision_time.count) == (900, 900 * 10**9)
    old = wire.Options(old_unneeded_time={"count": 90 * 10**9}, unready_time={"seconds": 5})
    assert decoding.group_options(old) == GroupOptions(unneeded_time=90, unready_time=5)


async def test_an_optional_call_may_be_declined_in_words(grpc_server, connect):
    grpc_server.groups["g"] = ServedGroup()
    grpc_server.fail("NodeGroupGetOptions", text="GetOptions not implemented")
    async with connect(*grpc_server.flags) as provider:
        found = await listed(provider)
    assert (found.groups[0].options, found.problems) == (GroupOptions(), ())


async def test_each_node_is_asked_about_once_and_cleanup_is_never_sent(grpc_server, connect):
    grpc_server.groups["g"] = ServedGroup()
    grpc_server.grow("g", 3)
    nodes = [*map(node, grpc_server.groups["g"].machines), node("control-plane")]
    async with connect(*grpc_server.flags) as provider:
        for _ in range(3):
            await listed(provider, nodes)
    calls = grpc_server.calls
    assert (calls["NodeGroupForNode"], calls["NodeGroupGetOptions"], calls["Cleanup"]) == (4, 1, 0)


async def test_where_ids_are_not_provider_ids_no_machine_passes_for_unregistered(grpc_server, connect):
    grpc_server.groups["g"], grpc_server.instance_id = ServedGroup(), str.upper
    grpc_server.grow("g", 3)
    first, second, booting = grpc_server.groups["g"].machines
    async with connect(*grpc_server.flags) as provider:
        (group,) = (await listed(provider, [node(first), node(second)])).groups
        assert [(each.node_name, each.state) for each in group.instances] == [
            (each, InstanceState.RUNNING) for each in (first, second)
        ]
        for _ in range(2):
            await provider.remove("g", [first])
    assert (grpc_server.groups["g"].target, grpc_server.groups["g"].machines) == (2, [second, booting])


async def test_an_unreadable_group_is_frozen_and_an_unreachable_server_makes_all_stale(grpc_server, connect):
    grpc_server.groups = {"a": ServedGroup(), "b": ServedGroup()}
    async with connect(*grpc_server.flags) as provider:
        await listed(provider)
        grpc_server.fail("NodeGroupNodes", text="disk full")
        found = await listed(provider)
        assert (sorted(each.frozen for each in found.groups), provider.stale()) == ([False, True], [])
        assert "disk full" in found.problems[0].message

        grpc_server.fail("NodeGroups", grpc.StatusCode.UNAVAILABLE)
        assert (len((await listed(provider)).groups), provider.stale()) == (2, ["node groups"])
        assert not any(each.frozen for each in (await listed(provider)).groups)


async def test_a_server_says_which_groups_scale_only_as_a_whole(grpc_server, connect):
    grpc_server.groups = {"g": ServedGroup(options=wire.Options(zero_or_max=True)), "h": ServedGroup()}
    async with connect(*grpc_server.flags) as provider:
        assert [each.options.zero_or_max for each in (await listed(provider)).groups] == [True, False]


async def test_mutual_tls_goes_on_with_certificates_that_were_renewed(tmp_path, connect):
    def install(issued):
        files = {"cacert": issued.authority, "cert": issued.certificate, "key": issued.key}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        pair = issued.key.encode(), issued.certificate.encode()
        return grpc.ssl_server_credentials([pair], issued.authority.encode(), require_client_auth=True)

    first, second = GrpcServer(), GrpcServer()
    async with first.serving(install(issue_certificates())) as running:
        lines = [
            f"address: 127.0.0.1:{first.port}",
            *(f"{name}: {tmp_path / name}" for name in ("cacert", "cert", "key")),
        ]
        (config := tmp_path / "config").write_text("\n".join(lines))
        async with connect("--cloud-provider=externalgrpc", f"--cloud-config={config}") as provider:
            assert await provider.confirm()
            await running.stop()
            async with second.serving(install(issue_certificates()), first.port):
                assert await provider.confirm()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "address is ''"),
        ("address: http://provider", "set it to host:port"),
        ("address: a:1\ncert: /c", "needs all of cert, key and cacert"),
        ("address: a:1\nca_cert: /c", "did you mean cacert?"),
        ("address: a:1\ngrpc_timeout: 30", "with its unit"),
        ("address: a:1\ncacert: /nowhere", "cacert /nowhere: No such file"),
        ("- address", "Expected `object`"),
    ],
)
async def test_a_bad_configuration_stops_the_start_with_its_key(tmp_path, connect, text, cause):
    (config := tmp_path / "config").write_text(text)
    with pytest.raises(UserError, match=f"^{config}: ") as raised:
        async with connect("--cloud-provider=externalgrpc", f"--cloud-config={config}"):
            pass
    assert cause in str(raised.value)


def test_unknown_keys_are_passed_over(tmp_path):
    (config := tmp_path / "config").write_text('address: "[::1]:8086"\ngrpc_timeout: 2m\nregion: x')
    assert read_config(str(config)) == GrpcConfig("[::1]:8086", timeout=120)


@pytest.mark.parametrize("module", [wire, expander_pb2, objects_pb2])
def test_a_generated_module_is_that_of_its_proto_file(tmp_path, module):
    source = Path(wire.__file__).parents[3]
    assert not protoc.main(["protoc", f"-I{source}", f"-o{tmp_path}/set", module.DESCRIPTOR.name])
    (compiled,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    assert str(FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)).splitlines() == [
        line for line in str(compiled).splitlines() if "json_name" not in line
    ]
