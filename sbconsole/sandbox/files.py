"""The files that tell clients how to reach a sandbox."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomli_w

from sbconsole.sandbox.broker import ROOT_KEY, SharedAccessKey
from sbconsole.sandbox.broker.access import LISTEN_KEY, SEND_KEY, SEND_LISTEN_KEY
from sbconsole.sandbox.cloud import Cloud
from sbconsole.sandbox.geo.alias import GeoDrAlias
from sbconsole.sandbox.resources import HOST_SUFFIX, NamespaceResource
from sbconsole.sandbox.scenarios.format import GroupSpec
from sbconsole.sandbox.web.gateway import Ports
from sbconsole.sandbox.web.service import Json


def write_private(path: Path, text: str) -> str:
    """Readable by its owner alone, and never seen half written. Returns the path."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return str(Path(temporary).replace(path))


def namespace_entry(resource: NamespaceResource, ports: Ports) -> Json:
    keys = resource.access.keys
    return {
        "resource_id": resource.id,
        **_entry(resource.namespace.host, ports, keys[ROOT_KEY]),
        **_connection_strings("listen_", ports, keys[LISTEN_KEY]),
        **_connection_strings("send_", ports, keys[SEND_KEY]),
        **_connection_strings("send_listen_", ports, keys[SEND_LISTEN_KEY]),
    }


def alias_entry(alias: GeoDrAlias, ports: Ports) -> Json:
    return _entry(alias.name + HOST_SUFFIX, ports, alias.key)


def config_text(
    endpoints: Json, cloud: Cloud, groups: Iterable[GroupSpec], serving_files: Mapping[str, Path]
) -> str:
    namespaces = {}
    for resource in cloud.resources.values():
        entry = endpoints["namespaces"][resource.name]
        keys = ("host", "resource_id", "amqp_endpoint", "admin_endpoint")
        environment = {"environment": resource.environment} if resource.environment else {}
        table = {key: entry[key] for key in keys}
        namespaces[resource.name] = table | {"region": resource.region} | environment
    aliases = endpoints["aliases"]
    config = {
        "version": 1,
        "auth": {"method": "token-file", "token_file": endpoints["token_file"]},
        "cloud": {f"{name}_endpoint": endpoints[name] for name in ("arm", "metrics", "logs")},
        "network": {"ca_file": endpoints["ca_file"]},
        "namespaces": namespaces,
        "aliases": {name: {"admin_endpoint": aliases[name]["admin_endpoint"]} for name in aliases},
        "groups": {group.name: _group_table(cloud, group) for group in groups},
        "hooks": {f"{name}-consumers": _hook_table(name, at) for name, at in serving_files.items()},
    }
    return tomli_w.dumps({key: value for key, value in config.items() if value})


def _group_table(cloud: Cloud, group: GroupSpec) -> Json:
    app = next((app for app in cloud.apps if group.app and app.name == group.app.name), None)
    return {"pattern": group.pattern, "members": group.members} | ({"app": app.id} if app else {})


def _hook_table(group: str, file: Path) -> Json:
    command = ["sh", "-c", 'echo "$SBCONSOLE_HOOK_TO" > "$0"', str(file)]
    return {"command": command, "names": [group], "at": "consumers"}


def thresholds_text(thresholds: Json) -> str:
    return "\n" + tomli_w.dumps({"thresholds": thresholds}) if thresholds else ""


def _entry(host: str, ports: Ports, key: SharedAccessKey) -> Json:
    return {
        "host": host,
        "amqp_endpoint": f"127.0.0.1:{ports.tls}",
        "admin_endpoint": f"127.0.0.1:{ports.https}",
        "amqp_port": ports.amqp,
        "tls_port": ports.tls,
        "websocket_port": ports.https,
        "http_port": ports.http,
        "key_name": key.name,
        "key": key.secret,
        **_connection_strings("", ports, key),
    }


def _connection_strings(prefix: str, ports: Ports, key: SharedAccessKey) -> Json:
    secret = f"SharedAccessKeyName={key.name};SharedAccessKey={key.secret}"
    return {
        f"{prefix}connection_string": (
            f"Endpoint=sb://127.0.0.1:{ports.amqp};{secret};UseDevelopmentEmulator=true"
        ),
        f"{prefix}admin_connection_string": f"Endpoint=sb://127.0.0.1:{ports.https};{secret}",
    }
