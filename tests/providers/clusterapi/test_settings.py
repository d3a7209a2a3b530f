import pytest

from nodetide.model.errors import UserError
from nodetide.providers import registry
from nodetide.providers.clusterapi.settings import ClusterApiSettings, DiscoverySpec, parse_discovery_spec
from nodetide.providers.registry import ProviderFlags
from tests.providers.clusterapi.builders import settings


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("clusterapi:", DiscoverySpec()),
        ("clusterapi:namespace=a,,namespace=b,clusterName=", DiscoverySpec("b")),
        ("clusterapi:clusterName=c,x.io/team=,b=1", DiscoverySpec("", "c", (("x.io/team", ""), ("b", "1")))),
    ],
)
def test_specs_parse(text, spec):
    assert parse_discovery_spec(text) == spec == parse_discovery_spec(str(spec))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "clusterapi",
        "asg:tag=a",
        *(f"clusterapi:{end}" for end in ("a", "a=b=c", "a=b:c", "a!=b", " a=b", "a=\n")),
    ],
)
def test_a_bad_spec_gets_one_line_that_names_the_flag(text):
    with pytest.raises(UserError, match=r"\A--node-group-auto-discovery=.*\Z"):
        parse_discovery_spec(text)


def test_all_namespaces_are_watched_unless_every_spec_names_one():
    assert settings().namespaces == settings("namespace=a", "team=x").namespaces == ("",)
    assert settings("namespace=b", "namespace=a", "namespace=b,team=x").namespaces == ("a", "b")


def test_the_environment_is_read():
    environ = {"CAPI_GROUP": "x.io", "CAPI_VERSION": "v1", "CAPI_SCALE_ZERO_DEFAULT_ARCH": "s390x"}
    assert registry.load(
        ProviderFlags(shrink_machineless_pools=True), environ
    ).settings == ClusterApiSettings((), "x.io", "v1", "s390x", True)
    odd = {"CAPI_GROUP": "", "CAPI_SCALE_ZERO_DEFAULT_ARCH": "mips"}
    assert registry.load(ProviderFlags(), odd).settings == ClusterApiSettings()
