"""The hosts and token audiences of Azure's clouds."""

from __future__ import annotations

from typing import NamedTuple


class Cloud(NamedTuple):
    authority: str
    arm: str
    metrics_domain: str
    logs: str


CLOUDS = {
    "public": Cloud(
        "login.microsoftonline.com",
        "https://management.azure.com",
        "metrics.monitor.azure.com",
        "https://api.loganalytics.io",
    ),
    "usgov": Cloud(
        "login.microsoftonline.us",
        "https://management.usgovcloudapi.net",
        "metrics.monitor.azure.us",
        "https://api.loganalytics.us",
    ),
    "china": Cloud(
        "login.chinacloudapi.cn",
        "https://management.chinacloudapi.cn",
        "metrics.monitor.azure.cn",
        "https://api.loganalytics.azure.cn",
    ),
}
