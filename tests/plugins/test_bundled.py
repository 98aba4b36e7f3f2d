import json
import shlex

from tests.support.sandbox import message
from tests.support.servers import serving
from tests.support.waiting import wait_until


def nservicebus(exception):
    return message(**{"NServiceBus.ExceptionInfo.ExceptionType": exception})


def rebus(details):
    return message(**{"rbs2-error-details": details, "rbs2-source-queue": "refunds"})


def test_each_group_of_failures_has_a_filter_that_selects_it(cli, sandbox):
    masstransit = message(**{"MT-Fault-ExceptionType": "A", "MT-Fault-MessageType": "Pay"})
    sandbox.queue("east/error")
    sandbox.seed("east/error", [nservicebus("It's")] * 4, [masstransit] * 3, 2, nservicebus("B"))
    details = [
        "System.TimeoutException: order 1\n at Pay()",
        "System.AggregateException: 5 unhandled exceptions ---> Shop.CardException: order 2",
        "2024-05-01 10:00:00: Shop.CardException: order 3 ---> System.TimeoutException: late",
        "it's gone",
    ]
    sandbox.seed("east/error", map(rebus, details))
    groups = cli.json("failures east/error")["groups"]
    assert [(g["framework"], g["exception"], g["count"]) for g in groups] == [
        ("NServiceBus", "It's", 4),
        ("MassTransit", "A", 3),
        (None, None, 2),
        ("Rebus", "System.TimeoutException", 2),
        ("NServiceBus", "B", 1),
        ("Rebus", "Shop.CardException", 1),
        ("Rebus", "it's gone", 1),
    ]
    for group in groups:
        selected = cli.json(f"peek east/error --where {shlex.quote(group['where'])}")["messages"]
        assert len(selected) == group["count"]


def test_prometheus_leaves_out_what_it_could_not_read(cli, sandbox, tmp_path):
    for name in ("east", "west"):
        sandbox.queue(f"{name}/q")
        sandbox.seed(f"{name}/q", 2)
    cli("status", 0)
    sandbox.fault("west", "outage")
    cli(f"prometheus --file {tmp_path}/bus.prom", 4)
    lines = (tmp_path / "bus.prom").read_text().splitlines()
    assert 'sbconsole_active_messages{namespace="east",entity="q",kind="queue"} 2' in lines
    assert [line for line in lines if '"west"' in line] == [
        'sbconsole_namespace_up{namespace="west"} 0'
    ]


def replay_with_webhook(cli, sandbox, status):
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 1)
    with serving(lambda *_: (status, {})) as hook:
        cli.configure(f'[plugins.webhook]\nurl = "{hook.url}/s3cret"')
        cli("replay east/q --dry-run", 0)
        return cli("replay east/q --yes -o json", 0), [json.loads(body) for _, body in hook.seen]


def test_the_webhook_is_told_of_a_run_but_not_of_a_plan(cli, sandbox):
    ran, posts = replay_with_webhook(cli, sandbox, 200)
    assert [(post["run"], post["outcome"]) for post in posts] == [(ran.json["run"], "done")]


def test_a_failing_webhook_is_a_note_that_keeps_its_url_secret(cli, sandbox):
    ran, _ = replay_with_webhook(cli, sandbox, 500)
    assert "Not notified: The webhook answered HTTP 500." in ran.err
    assert "s3cret" not in ran.err


def test_watching_the_overview_posts_findings(cli, sandbox):
    sandbox.queue("east/q")
    sandbox.seed_dead("east/q", 1)
    with serving() as hook:
        cli.configure(f'[plugins.webhook]\nurl = "{hook.url}"\nfindings = "warning"')
        process = cli.fork("overview --watch -o jsonl")
        wait_until(lambda: any("east/q" in body for _, body in hook.seen))
        assert process.poll() is None
