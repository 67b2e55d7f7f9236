"""Where launches go when EC2 has no room."""

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from support.mocked import launch

from daskops.ec2 import placement
from daskops.spec.schema import Network

FULL = "InsufficientInstanceCapacity"
TYPES = ["m7i.xlarge", "m6i.xlarge"]


@pytest.fixture
def launches(aws):
    """Launch a group where `room(type, zone, spot, count)` gives a number or an error code."""
    zones = {each.id: each.zone[-1] for each in placement.subnets(aws, TYPES, Network())}

    def run(room, **group):
        granted, run.calls = [], []

        def answer(params, **_):
            pool = (
                params["InstanceType"],
                zones[params["NetworkInterfaces"][0]["SubnetId"]],
                "InstanceMarketOptions" in params,
            )
            run.calls.append(params)
            given = 1 if pool[0] == "m7i.large" else room(*pool, params["MaxCount"], len(granted))
            if isinstance(given, str):
                raise ClientError({"Error": {"Code": given, "Message": "no"}}, "RunInstances")
            params["MinCount"] = params["MaxCount"] = given  # moto launches MinCount
            granted.extend([pool] * given if pool[0] != "m7i.large" else [])

        aws.ec2.meta.events.register("provide-client-params.ec2.RunInstances", answer)
        cluster, refusals = launch(workers={"default": {"count": 4, "type": TYPES, **group}})
        assert [node.number for node in cluster.nodes] == list(range(len(granted) + 1))
        return granted, refusals

    return run


def test_another_type_comes_before_another_zone(launches):
    def room(kind, zone, spot, count, so_far):
        return count if zone == "b" else 1 if (TYPES[so_far:] or [0])[0] == kind else FULL

    granted, refusals = launches(room)
    assert [each[:2] for each in granted] == [
        (TYPES[0], "a"),
        (TYPES[1], "a"),
        (TYPES[0], "b"),
        (TYPES[0], "b"),
    ]
    assert refusals == {}


def test_a_zone_that_does_not_offer_the_type_is_not_asked(launches):
    asked = set()
    _, refusals = launches(lambda kind, zone, *_: asked.add(zone) or FULL)
    assert asked == set("abcdf") and "No zone had room" in refusals["default"].message


@pytest.mark.parametrize(("fallback", "launched"), [(False, 0), (True, 4)])
def test_spot_falls_back_to_on_demand_only_when_asked(launches, fallback, launched):
    def room(kind, zone, spot, count, so_far):
        return "SpotMaxPriceTooLow" if spot else count

    granted, _ = launches(room, spot=True, max_price=0.05, on_demand_fallback=fallback)
    assert granted == [(TYPES[0], "a", False)] * launched
    head, spot = launches.calls[:2]
    assert "InstanceMarketOptions" not in head
    options = spot["InstanceMarketOptions"]["SpotOptions"]
    assert (float(options["MaxPrice"]), options["SpotInstanceType"]) == (0.05, "one-time")
    behaviours = [call["InstanceInitiatedShutdownBehavior"] for call in (head, spot)]
    assert behaviours == ["stop", "terminate"]


def test_a_quota_gives_what_fits_and_is_not_tried_in_other_zones(launches):
    def room(kind, zone, spot, count, so_far):
        assert zone == "a"
        return count if so_far + count <= 3 else "VcpuLimitExceeded"

    granted, refusals = launches(room)
    assert len(granted) == 3
    assert "VcpuLimitExceeded" in (text := refusals["default"].message) and "Quotas" in text


def test_an_answer_that_leaves_the_launch_in_doubt_is_not_followed_by_another(launches):
    launches(lambda *_: "InternalError")
    assert len(launches.calls) == 2


def test_a_full_zone_is_not_retried_as_a_server_error(aws):
    def retried(code):
        reply = (AWSResponse("", 500, {}, None), {"Error": {"Code": code}})
        operation = aws.ec2.meta.service_model.operation_model("RunInstances")
        context = {"attempts": 1, "caught_exception": None, "request_dict": {"context": {}}}
        answers = aws.ec2.meta.events.emit(
            "needs-retry.ec2.RunInstances", response=reply, operation=operation, **context
        )
        return any(answer is not None for _, answer in answers)

    assert (retried(FULL), retried("InternalError")) == (False, True)
