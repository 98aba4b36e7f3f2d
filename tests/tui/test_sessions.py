from tests.support.sandbox import message
from tests.support.sessions import set_state, state_of


async def test_a_session_is_found_peeked_and_cleared_from_its_entitys_row(sandbox, open_console):
    sandbox.queue("east/q", requires_session=True)
    sandbox.send("east/q", message("first", "stuck", session="-it's"), age=605)
    sandbox.send("east/q", message("second", "other", session="b"), age=65)
    set_state(sandbox, "east/q", "-it's", b"awaiting customs")

    async with open_console("show east/q") as console:
        await console.sees("i sessions")
        console.press("i")
        await console.sees("2 sessions in east/q", r"-it's +1 +10m", "K clear state")
        await console.matches_at_both_sizes("sessions")
        console.press("enter")
        await console.sees("MESSAGE ID", "stuck")
        assert "other" not in console.text

        console.press("escape", "K")
        await console.sees("takes the session's lock", "enter cancel")
        console.press("tab", "enter")
        await console.sees("Cleared 16 Bytes", "session restore")
    assert state_of(sandbox, "east/q", "-it's") is None
