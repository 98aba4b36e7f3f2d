"""Message bodies made readable. Nothing here raises, whatever the bytes."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple
from xml.parsers import expat

import msgspec

from sbconsole.amqp.message import Message, Section
from sbconsole.amqp.values import MalformedError
from sbconsole.model import exactjson
from sbconsole.model.wiretypes import jsonable, native

MAX_INFLATED = 8 * 1024 * 1024
MAX_SHOWN_TEXT = 256 * 1024
MAX_SHOWN_BYTES = 16 * 1024
MASK = "***"

_MAX_WRAPPERS = 4
_MAX_XML_INDENT = 32
_BINARY = re.compile(rb"[\x00-\x06]")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_XML_TOKEN = re.compile(
    r"""<!--.*?--> | <!\[CDATA\[.*?]]> | <\?.*?\?> | <(?:[^>"']|"[^"]*"|'[^']*')*+> | [^<]+""",
    re.DOTALL | re.VERBOSE,
)
_PATH_STEP = re.compile(r"\[\d+]|\[((?:[^]]|]])+)]|\"([^\"]+)\"|([^.[]+)")

# .NET Binary XML: an element and its namespace, then text records. An odd record ends the element.
_NAMESPACE = b"\x083http://schemas.microsoft.com/2003/10/Serialization/"
DATA_CONTRACT_STRING = b"@\x06string" + _NAMESPACE
_DATA_CONTRACT = re.compile(rb"@(?:\x06string|\x0cbase64Binary)" + re.escape(_NAMESPACE))
_END_ELEMENT = 0x01
_FIXED_RECORDS = {0x80: b"0", 0x82: b"1", 0x84: b"false", 0x86: b"true", 0xA8: b""}
_UTF16_RECORDS = {0xB6: 1, 0xB8: 2, 0xBA: 4}
_LENGTH_WIDTHS = {0x98: 1, 0x9A: 2, 0x9C: 4, 0x9E: 1, 0xA0: 2, 0xA2: 4} | _UTF16_RECORDS


@dataclass(frozen=True)
class ReadableBody:
    """`wrappers` names what was taken off to reach the text, outermost first."""

    kind: Literal["json", "xml", "text", "hex", "empty"]
    text: str
    wrappers: tuple[str, ...] = ()
    truncated: bool = False


BodyDecoder = Callable[[Message], ReadableBody | None]


class Content(NamedTuple):
    data: bytes
    wrappers: tuple[str, ...] = ()
    truncated: bool = False


def read_body(message: Message, decoders: Iterable[BodyDecoder] = ()) -> ReadableBody:
    """The body for a detail pane: indented, of bounded size, and free of control characters."""
    notes: tuple[str, ...] = ()
    for decoder in decoders:
        try:
            if (decoded := decoder(message)) is not None:
                return _fit(decoded)
        except Exception as error:  # a plugin's bug must not hide the message
            notes += (f"a plugin's decoder failed with {type(error).__name__}",)
    content = unwrapped(message)
    readable = _formatted(content)
    truncated = content.truncated or readable.truncated
    return _fit(replace(readable, wrappers=notes + content.wrappers, truncated=truncated))


def body_text(message: Message) -> str | None:
    """The whole text inside any wrappers; None if it is binary, or too large to inflate."""
    content = unwrapped(message)
    return None if content.truncated else _text(content)


def body_json(message: Message) -> object:
    """The parsed body; None if it is not JSON."""
    try:
        return msgspec.json.decode(body_text(message) or "null")
    except (msgspec.DecodeError, RecursionError):
        return None


def preview(message: Message, width: int) -> str:
    """One line of at most `width` characters. It looks only at the start of the body."""
    enough = max(width, 16) * 16
    content = unwrapped(message, inflate_up_to=enough)
    start = Content(content.data[:enough], (), content.truncated or len(content.data) > enough)
    text = _text(start)
    line = start.data.hex(" ") if text is None else printable(" ".join(text.split()))
    if len(line) > width or start.truncated:
        return line[: width - 1] + "…" if width > 0 else ""
    return line


def printable(text: str) -> str:
    """The text with every character that a terminal would obey spelled out, but tab and newline."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def payload(message: Message) -> Content:
    """The body's own bytes. A structured AMQP value or sequence is rendered as JSON."""
    try:
        kind, values = message.body
        if kind is Section.DATA:
            return Content(b"".join(values))
    except (MalformedError, TypeError):
        return Content(message.raw, ("malformed AMQP",))
    wrapper = ("AMQP value",) if kind is Section.VALUE else ("AMQP sequence",)
    value = native(values[0]) if len(values) == 1 else list(values)
    if isinstance(value, str):
        return Content(value.encode(), wrapper)
    if isinstance(value, bytes):
        return Content(value, wrapper)
    return Content(msgspec.json.encode(jsonable(value)), wrapper)


def masked(message: Message, fields: Collection[str]) -> Message:
    """A copy for display only, in which the named properties and body fields read `***`.

    Case is ignored, and a path through an array covers all its elements.
    """
    if not fields:
        return message
    names = {field.strip().lower() for field in fields}
    paths = [_steps(name)[1:] for name in names if re.match(r"body($|[.[])", name)]
    names |= {_steps(name)[-1] for name in names if re.match(r'(user\.|\[|")[^\d.[]', name)}
    try:
        hidden = {name: MASK for name in message.properties if str(name).lower() in names}
        return message.edit(properties=hidden, body=_masked_body(message, paths) if paths else None)
    except ValueError:
        return Message().edit(body=MASK.encode())


def _steps(path: str) -> list[str]:
    steps = ("".join(groups).replace("]]", "]") for groups in _PATH_STEP.findall(path))
    return [step for step in steps if step]


def _masked_body(message: Message, paths: list[list[str]]) -> bytes:
    if all(paths):
        with suppress(ValueError):
            document = exactjson.loads(body_text(message) or "")
            return exactjson.dumps(_mask(document, paths)).encode()
    return MASK.encode()


def _mask(value: object, paths: Sequence[list[str]]) -> object:
    if not paths:
        return value
    if not all(paths) or isinstance(value, str):  # the field may be encoded within the string
        return MASK
    if isinstance(value, list):
        return [_mask(element, paths) for element in value]
    if isinstance(value, dict):
        return {
            key: _mask(member, [path[1:] for path in paths if path[0] == key.lower()])
            for key, member in value.items()
        }
    return value


def unwrapped(message: Message, inflate_up_to: int = MAX_INFLATED) -> Content:
    """The bytes inside every wrapper that is whole."""
    content = payload(message)
    with suppress(EOFError, LookupError, OSError, ValueError, zlib.error):
        while len(content.wrappers) < _MAX_WRAPPERS and not content.truncated:
            data, wrappers, _ = content
            if data.startswith(b"\x1f\x8b"):
                with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
                    inner = stream.read(inflate_up_to + 1)
                cut = len(inner) > inflate_up_to
                content = Content(inner[:inflate_up_to], (*wrappers, "gzip"), cut)
            elif element := _DATA_CONTRACT.match(data):
                content = Content(_text_records(data, element.end()), (*wrappers, "DataContract"))
            else:
                break
    return content


def data_contract_string(data: bytes) -> bytes:
    """UTF-8 text as .NET's DataContractSerializer writes a string."""
    return DATA_CONTRACT_STRING + b"\x9d" + len(data).to_bytes(4, "little") + data


def _text_records(data: bytes, at: int) -> bytes:
    parts = []
    while (record := data[at]) != _END_ELEMENT:
        kind, at = record & ~1, at + 1
        if kind in _FIXED_RECORDS:
            parts.append(_FIXED_RECORDS[kind])
        else:
            start = at + _LENGTH_WIDTHS[kind]
            at = start + int.from_bytes(data[at:start], "little")
            if at > len(data):
                raise EOFError
            part = data[start:at]
            parts.append(part.decode("utf-16-le").encode() if kind in _UTF16_RECORDS else part)
        if record & 1:
            break
    return b"".join(parts)


def _text(content: Content) -> str | None:
    if _BINARY.search(content.data):
        return None
    try:
        text, _ = codecs.utf_8_decode(content.data, "strict", not content.truncated)
    except UnicodeDecodeError:
        return None
    return text.removeprefix("\ufeff")


def _formatted(content: Content) -> ReadableBody:
    if not content.data:
        return ReadableBody("empty", "")
    text = _text(content)
    if text is None:
        dump = _hex_dump(content.data[:MAX_SHOWN_BYTES])
        return ReadableBody("hex", dump, truncated=len(content.data) > MAX_SHOWN_BYTES)
    with suppress(ValueError, msgspec.DecodeError):
        if len(text) <= 4 * MAX_SHOWN_TEXT:
            exactjson.check_nesting(text)
            return ReadableBody("json", msgspec.json.format(text))
    with suppress(ValueError, expat.ExpatError):
        # Entities are declared in a DOCTYPE, so a document that has one is never parsed.
        if len(text) <= MAX_SHOWN_TEXT and "<!DOCTYPE" not in text:
            expat.ParserCreate().Parse(text.strip(), True)
            return ReadableBody("xml", _indented_xml(text))
    return ReadableBody("text", text)


def _fit(body: ReadableBody) -> ReadableBody:
    text = printable(body.text[:MAX_SHOWN_TEXT].replace("\r\n", "\n"))
    return replace(body, text=text, truncated=body.truncated or len(body.text) > MAX_SHOWN_TEXT)


def _indented_xml(text: str) -> str:
    """Lay out a well-formed document, keeping each tag and each run of text as it is written."""
    lines: list[list[str]] = []
    depth, in_leaf = 0, False
    for token in filter(str.strip, _XML_TOKEN.findall(text)):
        closes = token.startswith("</")
        is_text = not token.startswith("<") or token.startswith("<![")
        opens = not (closes or is_text or token[1] in "!?" or token.endswith("/>"))
        depth -= closes
        if in_leaf and (closes or is_text):
            lines[-1].append(token)
        else:
            lines.append(["  " * min(depth, _MAX_XML_INDENT), token.strip()])
        depth += opens
        in_leaf = opens or (in_leaf and is_text)
    return "\n".join(map("".join, lines))


def _hex_dump(data: bytes) -> str:
    lines = []
    for offset in range(0, len(data), 16):
        row = data[offset : offset + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{offset:04x}  {row.hex(' '):<47}  {letters}")
    return "\n".join(lines)
