import json
from datetime import UTC, datetime

from tests.operations.failover.processes import KILLED, in_a_process
from tests.support.failovers import add_hook, roles, watch_arm

OVER, BACK = "failover --region eastus", "failback --region eastus"
FORCED = f"{OVER} --force --accept-data-loss"
COLUMNS = ("before", "moved", "stranded", "archived", "repeated", "lost", "unknown")


def by_name(result, *keys):
    rows = {each["name"]: tuple(each[key] for key in keys) for each in result["schemes"]}
    return rows if keys[1:] else {name: row[0] for name, row in rows.items()}


def lose_the_region(sandbox, fault="outage"):
    for name in ("east", "dr-east", "geo"):
        sandbox.fault(name, fault)


def test_a_region_leaves_and_comes_home_and_its_accounts_agree_with_the_broker(cli, sandbox):
    sandbox.send("dr/ledger", 5)
    sandbox.seed_dead("dr/ledger", "dead")
    sandbox.send("dr/receipts", 2)
    sandbox.send("east/emails", 3)
    sandbox.send("geo/q", 4)

    outlook = cli.json("check --region 'East US'", 5)
    assert outlook["unprotected"] == ["east/alone"]
    stranded = {name: cost["stranded"] for name, cost in by_name(outlook, "cost").items()}
    assert stranded == {"dr": 6, "geo": 0, "emails": 3, "orders": 0, "receipts": 2}

    over = cli.json(f"{OVER} --yes")
    assert by_name(over, *COLUMNS) == {
        "dr": (6, 0, 6, 0, 0, 0, 0),
        "geo": (4, 0, 0, 0, 0, 0, 0),
        "emails": (3, 3, 0, 0, 0, 0, 0),
        "orders": (0, 0, 0, 0, 0, 0, 0),
        "receipts": (2, 2, 0, 0, 0, 0, 0),
    }
    assert (roles(sandbox), roles(sandbox, "geo")) == (("dr-west", None), ("westus", "eastus"))
    assert [len(sandbox.ids(at)) for at in ("west/emails", "west/receipts", "geo/q")] == [3, 2, 4]
    # Had the group gone first, the pairing would have copied its fence.
    assert sandbox.entity("dr-west/receipts").settings.status == "Active"
    [entry] = cli.json("journal list")["runs"]
    assert (entry["run"], entry["owed"]) == (over["run"], len(over["owed"]))
    assert "emails: Moving 3 messages" in cli("journal show --last --markdown", 0).out
    assert "nothing to move" in cli(f"{OVER} --yes", 3).err

    asked = [refusal["flag"] for refusal in cli.json(f"{BACK} --yes", 3)["refusals"]]
    assert sorted(asked) == ["--delete-entities", "--stranded"]
    back = cli.json(f"{BACK} --stranded move --delete-entities --yes")
    assert by_name(back, *COLUMNS)["dr"] == (6, 5, 0, 1, 5, 0, 0)
    assert by_name(back, "at_most")["dr"] == ["repeated"]
    assert (roles(sandbox), roles(sandbox, "geo")) == (("dr-east", "dr-west"), ("eastus", "westus"))
    assert sandbox.ids("dr/ledger") == ["m1", "m2", "m3", "m4", "m5"]
    for address in ("east/emails", "east/orders", "dr-east/receipts"):
        assert sandbox.entity(address).settings.status == "Active"
    assert "nothing to move" in cli(f"{BACK} --yes", 3).err


def test_an_outage_is_said_once_and_a_failure_holds_up_only_what_must_follow_it(cli, sandbox):
    mended = cli.config.with_name("mended")
    add_hook(cli, "flip", "import os, sys; os.stat(sys.argv[1])", mended, at="before")
    cli.configure('[schemes.orders]\nafter = ["Receipts"]')
    sandbox.send("east/emails", 3)
    cli("overview", 0)
    lose_the_region(sandbox)

    def of_the_region(code):
        findings = cli.json("overview", code)["attention"]
        return [
            (f["rule"], f["fix"]) for f in findings if f["rule"].startswith(("region", "namespace"))
        ]

    assert of_the_region(4) == [("region-down", OVER)]
    assert [refusal["flag"] for refusal in cli.json(f"{OVER} --yes", 3)["refusals"]] == ["--force"]

    first = cli.json(f"{FORCED} --yes", 4)
    waiting = {"dr": "failed", "receipts": "skipped", "orders": "skipped"}
    assert by_name(first, "outcome") == {"geo": "done", "emails": "partial", **waiting}
    assert by_name(first, "stranded", "unknown")["emails"] == (3, None)
    assert by_name(first, "lost")["geo"] is None
    assert by_name(first, "lost", "at_most")["dr"] == (0, [])
    assert "is unfinished" in cli(f"{BACK} --yes", 3).err

    without = by_name(cli.json(f"{FORCED} --except dr,orders --yes", 4), "outcome")
    assert (without["dr"], without["receipts"], "orders" in without) == (
        "partial",
        "partial",
        False,
    )
    cli(f"{FORCED} --yes", 4)

    mended.touch()
    second = cli.json("journal resume --last --yes", 4)
    assert (second["run"], by_name(second, "outcome")["dr"]) == (first["run"], "done")
    assert cli.json("journal show --last")["closed"]

    assert of_the_region(4) == [("region-down", "check --region eastus")]

    lose_the_region(sandbox, "heal")
    assert of_the_region(0) == [("region-left", BACK)]
    assert by_name(cli.json(f"{OVER} --only e*,geo --yes"), "moved") == {"emails": 3}
    assert sandbox.ids("west/emails") == ["m1", "m2", "m3"]


def test_what_an_alias_strands_is_counted_once_whether_or_not_its_group_can_move(cli, sandbox):
    sandbox.send("dr/receipts", 2)
    cli("overview", 0)
    lose_the_region(sandbox)
    line = f"{FORCED} --only dr,receipts"

    cli("fence west/receipts --yes", 0)
    plan = cli.json(f"{line} --dry-run")
    assert by_name(plan, "reason")["receipts"].endswith("First: unfence west/receipts --sends")
    assert plan["cost"]["stranded"] == 2

    cli("unfence west/receipts --sends --yes", 0)
    add_hook(cli, "flip", "raise SystemExit(1)", at="before")
    assert by_name(cli.json(f"{line} --yes", 1), "outcome")["dr"] == "failed"
    assert cli.json(f"{line} --dry-run")["cost"]["stranded"] == 2


def test_a_promotion_is_not_dated_from_the_last_reading_before_the_outage(cli, sandbox):
    cli("overview", 0)
    sandbox.fault("geo", "outage")
    began = datetime.now(UTC)
    cli("failover geo --force --accept-data-loss --yes", 0)
    sandbox.fault("geo", "firewall")  # ARM answers, and the counts are still the old ones.
    findings = cli.json("report", 4)["findings"]
    beginnings = {f["rule"]: datetime.fromisoformat(f["began_at"]) for f in findings}
    assert min(beginnings["failed-over"], beginnings["unprotected-pairing"]) >= began


def test_a_machine_that_never_saw_the_region_moves_what_it_can_and_says_what_it_cannot(
    cli, sandbox
):
    lose_the_region(sandbox)
    cli.configure("read_only = true", under="namespaces.west")
    result = cli.json(f"{FORCED} --except orders --yes", 4)
    assert by_name(result, "outcome") == {"dr": "done", "emails": "refused", "receipts": "refused"}
    assert by_name(result, "before")["dr"] is None
    assert any("never described geo" in warning for warning in result["warnings"])
    assert roles(sandbox) == ("dr-west", None)


def test_stopping_or_abandoning_the_run_does_so_to_its_parts(cli, sandbox):
    stopping = (
        "import sqlite3, sys, time; db = sqlite3.connect(sys.argv[1], 30); "
        "db.execute('UPDATE runs SET stop_requested = 1 WHERE kind = ?', ['region']); db.commit()\n"
        "time.sleep(2)"
    )
    add_hook(cli, "flip", stopping, cli.state_dir / "journal.db", names=["emails"])
    cli.configure('[schemes.orders]\nafter = ["emails"]')
    stopped = cli.json(f"{OVER} --only emails,orders --yes", 4)
    assert by_name(stopped, "outcome") == {"emails": "partial", "orders": "skipped"}
    assert "Still fenced: east/emails" in cli("journal abandon --last --yes", 0).err
    cli(f"{BACK} --skip-hook flip --yes", 0)
    assert sandbox.entity("east/emails").settings.status == "Active"


def test_it_goes_on_after_kill_9_and_repeats_nothing(cli, sandbox):
    sandbox.send("east/emails", 3)
    asked, deaths = watch_arm(sandbox), cli.config.with_name("deaths")
    spared = ["sync", "fence", "rescue", "verify", "fence: marker deleted", "sync: marker deleted"]
    deaths.write_text(json.dumps(spared))
    line = f"{OVER} --only dr --only emails --yes -o json"
    while (ran := in_a_process(cli, line, deaths)).code == KILLED:
        pass
    assert ran.code == 0, ran.err
    assert len(json.loads(deaths.read_text())) > len(spared) + 2
    assert asked == [("dr-west", "failover")]
    moved, twice = by_name(ran.json, "moved", "repeated")["emails"]
    arrived = sandbox.ids("west/emails")
    assert (moved, set(arrived), sandbox.ids("east/emails")) == (3, {"m1", "m2", "m3"}, [])
    assert len(arrived) - moved <= twice
    assert len(cli.json("journal list")["runs"]) == 1


def test_bad_input_moves_nothing(cli, sandbox):
    asked = watch_arm(sandbox)
    for line, cause in {
        "failover": "Give one of the two",
        "failover dr --region eastus": "Give one of the two",
        "failover dr --only dr": "they need --region",
        "failover --region eastsu": "Did you mean eastus?",
        f"{OVER} --except emials": "Did you mean emails?",
        f"{OVER} --only ''": "a name is empty",
        f"{OVER} --from east": "--from is for one scheme",
        f"{OVER} --skip-hook none": "there is no hook none",
        f"{OVER} --keep-fence none": "has an entity none",
    }.items():
        assert cause in cli(f"{line} --yes", 2).err
    cli.configure('[schemes.dr]\nafter = ["receipts"]')
    assert "goes round in a circle" in cli(f"{OVER} --yes", 2).err
    cli.configure('[schemes.receipts]\nafter = ["dr"]')
    assert "config.toml: schemes: the order goes round" in cli("journal list", 2).err
    assert asked == []
