import time

from nodetide.sandbox import manifests
from tests.offline.building import added, group
from tests.support.batch import condition, consuming, request

LARGE = {"cpu": "3"}


def test_requests_in_files_are_answered_and_their_pods_are_told(plan):
    pod = manifests.pod("worker", annotations=consuming("nine"), **LARGE)
    given = *group(max_size=4), *request("nine", (9, LARGE)), *request("three", (3, LARGE)), pod
    decided = plan(*given, request("lost", (1, {}))[-1])
    assert added(decided) == {"workers": 3}
    assert [
        (each.request, each.verdict, list(each.new_nodes.values())) for each in decided.report.requests
    ] == [
        ("default/nine", "Refused", []),
        ("default/three", "Granted", [3]),
    ]
    assert "default/nine, which is refused: There is no room for 5" in decided.explain_pod("worker").summary
    assert any("default/lost-0 was not found" in each for each in decided.report.warnings)
    assert added(plan(*given, flags=["--enable-provisioning-requests=false"])) == {"workers": 1}


def test_a_node_tells_of_the_booking_on_it(plan):
    booked = request("job", (1, {"cpu": "1"}), conditions=[condition("Provisioned", time.time())])
    decided = plan(manifests.node("spare"), *booked)
    assert decided.explain_node("spare").summary.endswith("holds room for ProvisioningRequest default/job.")
