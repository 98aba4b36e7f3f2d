import json

import pytest
from azure.core.exceptions import (
    ClientAuthenticationError,
    HttpResponseError,
    ResourceNotFoundError,
    ServiceResponseError,
)
from azure.core.rest import HttpRequest

from sbconsole.sandbox.identity import OPERATOR, OWNER, RECEIVER, object_id
from sbconsole.sandbox.resources import SUBSCRIPTION_ID
from sbconsole.sandbox.web import arm as front_door
from tests.sandbox.clients import GROUP, administration, eventually, management


@pytest.fixture
def arm(sandbox):
    with management(sandbox) as client:
        yield client


def get(arm, path):
    return arm.send_request(HttpRequest("GET", path, params={"api-version": "2022-04-01"}))


def test_subscriptions_and_their_namespaces_are_listed_in_pages(sandbox, arm):
    [subscription] = get(arm, "/subscriptions").json()["value"]
    assert subscription["subscriptionId"] == SUBSCRIPTION_ID
    pages = [[namespace.name for namespace in page] for page in arm.namespaces.list().by_page()]
    assert pages == [["east", "west", "north", "shared", "dr-east"], ["dr-west", "geo"]]


def test_a_plain_premium_namespace_has_a_replication_block_too(sandbox, arm):
    east = arm.namespaces.get(GROUP.upper(), "EAST")
    assert east.id == sandbox.endpoints["namespaces"]["east"]["resource_id"]
    assert (east.location, east.sku.capacity) == ("East US", 1)
    assert [replica.role_type for replica in east.geo_data_replication.locations] == ["Primary"]
    assert arm.namespaces.get(GROUP, "shared").geo_data_replication is None


def test_an_unknown_namespace_is_not_found(arm):
    with pytest.raises(ResourceNotFoundError):
        arm.namespaces.get(GROUP, "south")


def test_disabling_local_auth_turns_keys_off(sandbox, arm):
    east = arm.namespaces.get(GROUP, "east")
    east.properties.disable_local_auth, east.sku.capacity = True, 4
    assert arm.namespaces.begin_create_or_update(GROUP, "east", east).result().sku.capacity == 4
    with pytest.raises(ClientAuthenticationError, match="LocalAuthDisabled"):
        list(administration(sandbox).list_queues())


def test_network_rules_and_private_endpoints_are_reported(sandbox, arm):
    sandbox.resource("east").private_endpoints.append("hub")
    rules = {"properties": {"ipRules": [{"ipMask": "192.0.2.0/24"}]}}
    arm.namespaces.create_or_update_network_rule_set(GROUP, "east", rules)
    stored = arm.namespaces.get_network_rule_set(GROUP, "east")
    assert (stored.default_action, stored.ip_rules[0].ip_mask) == ("Deny", "192.0.2.0/24")
    [endpoint] = arm.private_endpoint_connections.list(GROUP, "east")
    assert endpoint.private_link_service_connection_state.status == "Approved"


def test_the_two_sides_of_the_alias_have_the_same_roles(sandbox, arm):
    def roles(name):
        path = f"{sandbox.resource(name).id}/providers/Microsoft.Authorization/roleAssignments"
        assignments = [one["properties"] for one in get(arm, path).json()["value"]]
        return {(one["principalId"], one["roleDefinitionId"][-36:]) for one in assignments}

    assert (object_id(OPERATOR), OWNER.definition_id) in roles("dr-east")
    assert roles("dr-east") == roles("dr-west")


def test_permissions_say_what_a_call_will_find(sandbox, arm):
    sandbox.resource("dr-west").assign(OPERATOR, [RECEIVER])
    path = f"{sandbox.resource('dr-west').id}/providers/Microsoft.Authorization/permissions"
    assert "Microsoft.ServiceBus/*" not in [
        a for p in get(arm, path).json()["value"] for a in p["actions"]
    ]
    with pytest.raises(HttpResponseError, match="disasterRecoveryConfigs/failover/action"):
        arm.disaster_recovery_configs.fail_over(GROUP, "dr-west", "dr")


def test_data_roles_cannot_read_namespaces(sandbox):
    limited = management(sandbox, "send_listen_token")
    assert list(limited.namespaces.list()) == []
    with pytest.raises(HttpResponseError, match="AuthorizationFailed"):
        limited.namespaces.get(GROUP, "east")


def test_a_token_from_elsewhere_is_refused(sandbox):
    sandbox.endpoints["foreign"] = "a.b.c"
    with pytest.raises(ClientAuthenticationError):
        management(sandbox, "foreign").namespaces.get(GROUP, "east")


def test_reads_run_down_a_bucket_and_then_get_429(sandbox, arm, monkeypatch):
    monkeypatch.setitem(front_door.LIMITS, "reads", (2, 0))
    replies = [get(arm, sandbox.resource("east").id) for _ in range(3)]
    remaining = [r.headers.get("x-ms-ratelimit-remaining-subscription-reads") for r in replies]
    assert remaining == ["1", "0", None]
    assert (replies[-1].status_code, replies[-1].headers["Retry-After"]) == (429, "1")


@pytest.mark.parametrize(
    ("fault", "status"), [("outage", 503), ("arm-429", 429), ("arm-500", 500), ("deny", 403)]
)
def test_a_fault_affects_only_its_own_namespace(sandbox, arm, fault, status):
    sandbox.fault("east", fault)
    statuses = [get(arm, sandbox.resource(name).id).status_code for name in ("east", "west")]
    assert statuses == [status, 200]


def test_a_silent_arm_applies_nothing(sandbox, arm):
    sandbox.fault("dr-west", "arm-silent")
    with pytest.raises(ServiceResponseError):
        arm.disaster_recovery_configs.fail_over(GROUP, "dr-west", "dr", read_timeout=0.2)
    alias = arm.disaster_recovery_configs.get(GROUP, "dr-east", "dr")
    assert (alias.role, alias.provisioning_state) == ("Primary", "Succeeded")


@pytest.mark.parametrize(
    ("fault", "error"),
    [("arm-applied-500", HttpResponseError), ("arm-applied-silent", ServiceResponseError)],
)
def test_a_change_can_be_applied_though_its_call_fails(sandbox, arm, fault, error):
    aliases = arm.disaster_recovery_configs
    sandbox.fault("dr-west", fault)
    with pytest.raises(error):
        aliases.fail_over(GROUP, "dr-west", "dr", read_timeout=0.5)
    assert eventually(lambda: aliases.get(GROUP, "dr-west", "dr").role == "PrimaryNotReplicating")


@pytest.mark.parametrize(
    "body", [b"{", b"[" * 100_000, json.dumps({"properties": 1}).encode()], ids=range(3)
)
def test_a_bad_body_gets_400(sandbox, arm, body):
    path = f"{sandbox.resource('geo').id}/failover?api-version=2026-01-01"
    reply = arm.send_request(HttpRequest("POST", path, content=body))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "InvalidRequestContent")
