from sbconsole.model.times import now


def test_two_runs_in_one_second_never_share_an_id(sandbox, cli, monkeypatch):
    sandbox.queue("east/q")
    moment, draws = now(), iter(["aaaa", "aaaa", "bbbb"])
    monkeypatch.setattr("sbconsole.store.journal.now", lambda: moment)
    monkeypatch.setattr("secrets.token_hex", lambda _size: next(draws))

    runs = [cli.json(f"{verb} east/q --yes")["run"] for verb in ("fence", "unfence")]

    assert [run[-4:] for run in runs] == ["aaaa", "bbbb"]
