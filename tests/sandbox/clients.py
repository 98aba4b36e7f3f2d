"""The official SDKs' clients, pointed at a sandbox and with their retries off."""

import time

from azure.mgmt.servicebus import ServiceBusManagementClient
from azure.servicebus.management import ServiceBusAdministrationClient

from sbconsole.sandbox.resources import SUBSCRIPTION_ID

GROUP = "messaging"


def options(sandbox):
    return {"connection_verify": sandbox.endpoints["ca_file"], "retry_total": 0}


def administration(sandbox, name="east", rights=""):
    entry = {**sandbox.endpoints["namespaces"], **sandbox.endpoints["aliases"]}[name]
    return ServiceBusAdministrationClient.from_connection_string(
        entry[f"{rights}admin_connection_string"], **options(sandbox)
    )


def management(sandbox, token="token", **more):
    return ServiceBusManagementClient(
        sandbox.credential(token),
        SUBSCRIPTION_ID,
        base_url=sandbox.endpoints["arm"],
        **options(sandbox),
        **more,
    )


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result
