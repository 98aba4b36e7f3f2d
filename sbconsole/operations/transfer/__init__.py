"""Moving messages without losing or altering one.

`scanning` peeks to turn a request into a `preflight` of exact messages, which `guards` may refuse.
`jobs` takes those through the `pump`, with a ledger in the journal that makes it resumable.
Replication tasks and sends to a group use the same pump, `BatchSender` and `Retrier`.
"""

from sbconsole.operations.transfer.jobs import TransferResult, transfer_within
from sbconsole.operations.transfer.requests import Move, Purge, Rescue, TransferRequest

__all__ = ["Move", "Purge", "Rescue", "TransferRequest", "TransferResult", "transfer_within"]
