"""The fleet in Prometheus's text format, for node_exporter's textfile collector."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sbconsole.plugin import (
    Command,
    Exit,
    Failed,
    Fleet,
    Lines,
    Parameter,
    Plugin,
    Report,
    Session,
    Settings,
    Type,
)

Sample = tuple[dict[str, str], float | None]

DEPTHS = {
    "active": ("active_messages", "Messages waiting to be received."),
    "dead_letter": ("dead_letter_messages", "Messages in the dead-letter queue."),
    "scheduled": ("scheduled_messages", "Messages scheduled for later."),
    "transfer_dead_letter": ("transfer_dead_letter_messages", "Messages that failed to forward."),
    "size_bytes": ("size_bytes", "The entity's size."),
}
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    """An unknown value has no sample, which Prometheus tells from zero."""
    yield f"# HELP sbconsole_{name} {meaning}"
    yield f"# TYPE sbconsole_{name} gauge"
    for labels, value in samples:
        if value is not None:
            pairs = ",".join(f'{key}="{text.translate(ESCAPES)}"' for key, text in labels.items())
            yield f"sbconsole_{name}{{{pairs}}} {value}"


def exposition(fleet: Fleet) -> Iterator[str]:
    yield from gauge(
        "namespace_up",
        "Whether the namespace could be read.",
        (({"namespace": n.name}, int(n.state == "ok")) for n in fleet.namespaces),
    )
    entities = [
        ({"namespace": namespace.name, "entity": entity.address.path, "kind": entity.kind}, entity)
        for namespace in fleet.namespaces
        if namespace.state == "ok"
        for entity in namespace.entities
    ]
    for field, (name, meaning) in DEPTHS.items():
        yield from gauge(name, meaning, ((labels, getattr(e, field)) for labels, e in entities))
    links = [({"name": k.name, "source": k.source, "target": k.target}, k) for k in fleet.links]
    yield from gauge(
        "replication_lag_seconds",
        "How far the copy is behind.",
        ((labels, link.lag_seconds) for labels, link in links),
    )
    yield from gauge(
        "replication_backlog_messages",
        "Messages waiting to be copied.",
        ((labels, link.backlog) for labels, link in links),
    )
    yield from gauge(
        "pair_protected",
        "Whether the pairing has a secondary that is ready.",
        (({"pair": p.name, "scheme": p.scheme}, int(p.protected)) for p in fleet.pairs),
    )


async def prometheus(session: Session[Settings], *, file: Path | None) -> Report:
    fleet = await session.fleet()
    lines = list(exposition(fleet))
    if file:
        draft = file.with_name(f".{file.name}.part")  # the collector must never see half of it
        try:
            draft.write_text("\n".join([*lines, ""]), encoding="utf-8")
            draft.replace(file)
        except OSError as error:
            raise Failed(f"{file}: {error.strerror}.") from None
    unread = [f"{n.name} is {n.state}." for n in fleet.namespaces if n.state != "ok"]
    return Report(
        {"lines": lines},
        [] if file else [Lines(lines, wrap=False)],
        notes=unread,
        exit=Exit.PARTIAL if unread else Exit.DONE,
    )


plugin: Plugin[Settings] = Plugin(
    commands=[
        Command(
            "prometheus",
            "Depths, lag and pairings in Prometheus's text format.",
            prometheus,
            [Parameter("--file", "Replace this file in one step, and print nothing.", Type.FILE)],
        )
    ]
)
