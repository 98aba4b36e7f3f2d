import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbconsole.amqp import body_wrappers
from sbconsole.amqp.body_wrappers import body_text
from sbconsole.amqp.message import Body, Message, MessageSection
from sbconsole.model.messages import bodies
from sbconsole.model.messages.bodies import ReadableBody, masked, preview, read_body
from sbconsole.model.sql import parse_field
from tests.amqp.strategies import messages, seeded

NAMESPACE = b"\x083http://schemas.microsoft.com/2003/10/Serialization/"
STRING = b"@\x06string" + NAMESPACE
PRETTY = '{\n  "a": 1\n}'


def of(body):
    return Message().edit(body=body)


READABLE = {
    "nothing": (b"", "empty", "", ()),
    "text": ("héllo\r\nworld".encode(), "text", "héllo\nworld", ()),
    "json with a byte-order mark": (b'\xef\xbb\xbf{"a":1}', "json", PRETTY, ()),
    "numbers as written": (b"[1.10,1E400]", "json", "[\n  1.10,\n  1E400\n]", ()),
    "broken json": (b'{"a":', "text", '{"a":', ()),
    "xml": (
        b'<a x=">"><b>1 &lt; 2</b><c/></a>',
        "xml",
        '<a x=">">\n  <b>1 &lt; 2</b>\n  <c/>\n</a>',
        (),
    ),
    "broken xml": (b"<a><b></a>", "text", "<a><b></a>", ()),
    "terminal escapes": ("\x1b[2J\x9b\r".encode(), "text", r"\u001b[2J\u009b\u000d", ()),
    "binary": (b"\xffA", "hex", "0000  ff 41" + " " * 44 + ".A", ()),
    "several data sections": (Body(MessageSection.DATA, [b'{"a"', b":1}"]), "json", PRETTY, ()),
    "gzip": (gzip.compress(b'{"a":1}'), "json", PRETTY, ("gzip",)),
    "DataContract": (STRING + b'\x99\x07{"a":1}', "json", PRETTY, ("DataContract",)),
    "DataContract, long": (
        STRING + b"\x9a\x2c\x01" + b"x" * 300 + b"\x01",
        "text",
        "x" * 300,
        ("DataContract",),
    ),
    "DataContract, UTF-16": (STRING + b"\xb7\x02\xe9\x00", "text", "é", ("DataContract",)),
    "DataContract, empty": (STRING + b"\x01", "empty", "", ("DataContract",)),
    "DataContract bytes": (
        b"@\x0cbase64Binary" + NAMESPACE + b"\x9e\x03abc\x9f\x01d",
        "text",
        "abcd",
        ("DataContract",),
    ),
    "two wrappers": (gzip.compress(STRING + b"\x99\x01x"), "text", "x", ("gzip", "DataContract")),
    "AMQP string": (Body(MessageSection.VALUE, ["hi"]), "text", "hi", ("AMQP value",)),
    "AMQP false": (Body(MessageSection.VALUE, [False]), "json", "false", ("AMQP value",)),
    "AMQP map": (Body(MessageSection.VALUE, [{"a": 1}]), "json", PRETTY, ("AMQP value",)),
    "AMQP sequence": (
        Body(MessageSection.SEQUENCE, [[b"\xff"]]),
        "json",
        '[\n  "/w=="\n]',
        ("AMQP sequence",),
    ),
}


@pytest.mark.parametrize("case", READABLE)
def test_reads(case):
    body, *expected = READABLE[case]
    assert read_body(of(body)) == ReadableBody(*expected)


@pytest.mark.parametrize(
    "body",
    [gzip.compress(b"x" * 99)[:-5], STRING + b"\x99\x09short\xff"],
    ids=["gzip", "DataContract"],
)
def test_a_wrapper_that_is_cut_short_shows_as_hex(body):
    readable = read_body(of(body))
    assert (readable.kind, readable.wrappers) == ("hex", ())


def test_gzip_is_inflated_only_up_to_the_cap():
    message = of(gzip.compress(b"x" * (body_wrappers.MAX_INFLATED + 1), 1))
    assert read_body(message) == ReadableBody("text", "x" * bodies.MAX_SHOWN_TEXT, ("gzip",), True)
    assert body_text(message) is None
    assert preview(message, 5) == "xxxx…"


def test_a_long_hex_dump_is_cut():
    readable = read_body(of(bytes(100_000)))
    assert readable.truncated
    assert len(readable.text.splitlines()) == bodies.MAX_SHOWN_BYTES // 16


def test_xml_entities_are_never_expanded():
    document = '<!DOCTYPE a [<!ENTITY x "boom"><!ENTITY y "&x;&x;">]><a>&y;</a>'
    assert read_body(of(document.encode())).text == document


def test_deep_json_is_shown_without_indentation():
    document = "[" * 5000 + "]" * 5000
    assert read_body(of(document.encode())) == ReadableBody("text", document)
    assert body_wrappers.unwrapped(of(document.encode())).json() is body_wrappers.NOT_JSON


def test_the_first_decoder_that_answers_wins_and_its_text_is_made_safe():
    decoders = [lambda _: None, lambda _: ReadableBody("text", "\x1b", ("avro",))]
    assert read_body(of(b"x"), decoders) == ReadableBody("text", r"\u001b", ("avro",))


def test_a_failing_decoder_is_reported_and_hides_nothing():
    readable = read_body(of(b"x"), [lambda _: 1 / 0])
    assert readable.text == "x"
    assert "ZeroDivisionError" in readable.wrappers[0]


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (b"a\n\t b", "a b"),
        (b"\xff\x00", "ff 00"),
        (b"x" + "é".encode() * 999, "x" + "é" * 8 + "…"),
        (gzip.compress(STRING + b"\x9b\x00\x04" + b"x" * 1024), "x" * 9 + "…"),
    ],
    ids=["spaces", "binary", "cut inside a character", "cut inside a wrapper"],
)
def test_preview_is_one_short_line(body, line):
    assert preview(of(body), 10) == line


@seeded
@given(
    messages
    | st.binary().map(Message)
    | st.builds(bytes.__add__, st.sampled_from([STRING, b"\x1f\x8b\x08", b"<"]), st.binary()).map(
        of
    )
)
def test_any_bytes_can_be_shown(message):
    assert "\x1b" not in read_body(message).text
    assert len(preview(message, 20)) <= 20
    assert body_text(masked(message, ["body"])) == "***"


@pytest.mark.parametrize(
    "field", ["card-no", "CARD-NO", "user.card-no", "[card-no]", "user.[card-no]"]
)
def test_a_masked_property_reads_as_stars_and_the_rest_is_kept(field):
    message = Message().edit(properties={"Card-No": 4111, "n": 1}, body=b"x")
    copy = masked(message, [field, "absent"])
    assert copy.properties == {"Card-No": "***", "n": 1}
    assert copy.encoded_body == message.encoded_body


@pytest.mark.parametrize("field", ["reason", "description", "sys.Label"])
def test_fields_are_masked_by_the_names_that_filters_use(field):
    properties = {"DeadLetterReason": "a", "DeadLetterErrorDescription": "b"}
    message = Message().edit(fields={"subject": "c"}, properties=properties)
    assert parse_field(field)(masked(message, [field])) == "***"


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (b'{"Card": {"no": 4111, "fee": 1.10}}', '{"Card":{"no":"***","fee":1.10}}'),
        (b'{"card": [{"no": 4111}, {"x": 1}]}', '{"card":[{"no":"***"},{"x":1}]}'),
        (b'{"card": "{\\"no\\": 4111}"}', '{"card":"***"}'),
        (gzip.compress(b'{"card": {"no": 4111}}'), '{"card":{"no":"***"}}'),
        (b'{"card": {"no": 4111}, "card": 0}', "***"),
        (b'{"card": {"no": 4111', "***"),
        (b"<card><no>4111</no></card>", "***"),
    ],
    ids=["object", "array", "encoded twice", "gzip", "repeated key", "cut short", "xml"],
)
def test_a_masked_body_field_never_shows(body, shown):
    assert body_text(masked(of(body), ["body.card.no"])) == shown
