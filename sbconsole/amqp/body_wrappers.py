"""What a body holds, inside its AMQP sections and whatever its sender wrapped it in."""

import base64
import codecs
import gzip
import io
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

import msgspec

from sbconsole.amqp.binary_xml import xml_parts
from sbconsole.amqp.message import Message, MessageSection
from sbconsole.amqp.values import MalformedError
from sbconsole.amqp.wire_types import as_text, jsonable, native

MAX_INFLATED = 8 * 1024 * 1024
NOT_JSON = object()

_MAX_WRAPPERS = 6
_BROKEN = (EOFError, LookupError, OSError, OverflowError, ValueError, zlib.error)
_BINARY = re.compile(rb"[\x00-\x06]")
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s;"]+)', re.IGNORECASE)
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape"}  # Python's own codecs
_BASE64 = re.compile(rb"\s*+[\w+/-]{3}[\w+/\r\n-]*+={0,2}\s*+")
_QUOTED = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?=")')

# .NET Binary XML: an element and its namespace, then text records. An odd record ends the element.
_NAMESPACE = b"\x083http://schemas.microsoft.com/2003/10/Serialization/"
DATA_CONTRACT_STRING = b"@\x06string" + _NAMESPACE
_DATA_CONTRACT = re.compile(rb"@(?:\x06string|\x0cbase64Binary)" + re.escape(_NAMESPACE))
_END_ELEMENT = 0x01
_FIXED_RECORDS = {0x80: b"0", 0x82: b"1", 0x84: b"false", 0x86: b"true", 0xA8: b""}
_UTF16_RECORDS = {0xB6: 1, 0xB8: 2, 0xBA: 4}
_LENGTH_WIDTHS = {0x98: 1, 0x9A: 2, 0x9C: 4, 0x9E: 1, 0xA0: 2, 0xA2: 4} | _UTF16_RECORDS


class Content(NamedTuple):
    """A body's bytes, with the names of the wrappers that were taken off them."""

    data: bytes
    wrappers: tuple[str, ...] = ()
    truncated: bool = False
    defies_charset: bool = False
    """The bytes are not text in the charset that the message declares."""

    def inside(self, wrapper: str, data: bytes, cut: bool = False) -> "Content":
        return Content(data, (*self.wrappers, wrapper), self.truncated or cut)

    def text(self) -> str | None:
        """None if the bytes are not UTF-8 text."""
        if self.defies_charset or _BINARY.search(self.data):
            return None
        try:
            text, _ = codecs.utf_8_decode(self.data, "strict", not self.truncated)
        except UnicodeDecodeError:
            return None
        return text.removeprefix("\ufeff")

    def json(self) -> object:
        """The parsed document, or `NOT_JSON`."""
        try:
            return msgspec.json.decode("" if self.truncated else self.text() or "")
        except (msgspec.DecodeError, RecursionError):
            return NOT_JSON


def body_text(message: Message) -> str | None:
    """The whole text inside any wrappers; None if it is binary, or too large to inflate."""
    content = unwrapped(message)
    return None if content.truncated else content.text()


def declared_charset(message: Message) -> str | None:
    """From the content type, or from the content encoding, where IoT Hub puts it."""
    try:
        content_type, encoding = message.fields.content_type, message.fields.content_encoding
    except MalformedError:
        return None
    if content_type and (found := _CHARSET.search(as_text(content_type) or "")):
        return found[1].lower()
    name = (as_text(encoding) or "").lower()
    return name if name.startswith("utf") else None


def payload(message: Message) -> Content:
    """The body's own bytes. A structured AMQP value or sequence is rendered as JSON."""
    try:
        kind, values = message.body
        if kind is MessageSection.DATA:
            return Content(b"".join(values))
    except (MalformedError, TypeError):
        return Content(message.raw, ("malformed AMQP",))
    wrapper = ("AMQP value",) if kind is MessageSection.VALUE else ("AMQP sequence",)
    value = native(values[0]) if len(values) == 1 else list(values)
    if isinstance(value, str):
        return Content(value.encode(), wrapper)
    if isinstance(value, bytes):
        return Content(value, wrapper)
    return Content(msgspec.json.encode(jsonable(value)), wrapper)


def unwrapped(message: Message, inflate_up_to: int = MAX_INFLATED) -> Content:
    """The bytes inside every wrapper that is whole. Text comes out as UTF-8."""
    packed = payload(message)
    content = _unpacked(packed, inflate_up_to)
    # An AMQP string is Unicode already, and .NET's formats name their own encodings.
    is_bytes = not packed.wrappers or _holds_binary_value(message)
    is_plain = all(name == "gzip" for name in content.wrappers[len(packed.wrappers) :])
    if is_bytes and is_plain and (charset := declared_charset(message)):
        content = _transcoded(content, charset)
    return _json_within(content) or content


def json_in_text(text: str) -> Content | None:
    """The JSON that a field of a body holds as text or base64, as a CloudEvent's data may."""
    content = Content(text.encode(errors="replace"))
    if text.lstrip()[:1] in ("{", "[") and _is_document(content):
        return content._replace(wrappers=("JSON string",))
    return _json_within(content)


def _holds_binary_value(message: Message) -> bool:
    with suppress(MalformedError, TypeError):
        return [type(native(value)) for value in message.body.values] == [bytes]
    return False


def _unpacked(content: Content, limit: int) -> Content:
    """Without the wrappers that are known by their first bytes."""
    with suppress(*_BROKEN):
        while len(content.wrappers) < _MAX_WRAPPERS:
            data, cut = content.data, content.truncated
            if data.startswith(b"\x1f\x8b") and not cut:
                with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
                    inner = stream.read(limit + 1)
                content = content.inside("gzip", inner[:limit], len(inner) > limit)
            elif element := _DATA_CONTRACT.match(data):
                content = content.inside("DataContract", _text_records(data, element.end(), cut))
            elif b"@" <= data[:1] <= b"w" and content.text() is None:  # It opens with an element.
                return _binary_xml(content, limit)
            else:
                break
    return content


def _binary_xml(content: Content, limit: int) -> Content:
    text = bytearray()
    try:
        for part in xml_parts(content.data):
            text += part.encode()
            if len(text) > limit:
                break
    except EOFError:
        if not (content.truncated and text):
            raise
    return content.inside(".NET binary XML", bytes(text[:limit]), len(text) > limit)


def _transcoded(content: Content, charset: str) -> Content:
    try:
        codec = codecs.lookup(charset).name
        if codec == "utf-8":
            return content
        if codec not in _NOT_CHARSETS:
            text = content.data.decode(codec, "ignore" if content.truncated else "strict")
            return content.inside(charset, text.encode())
    except (LookupError, ValueError):
        pass
    return content._replace(defies_charset=True)


def _json_within(content: Content) -> Content | None:
    """Ordinary text can look like base64, so these wrappers count only if JSON is inside."""
    with suppress(msgspec.DecodeError, *_BROKEN):
        while len(content.wrappers) < _MAX_WRAPPERS:
            if content.truncated or content.defies_charset:
                break
            if quote := _QUOTED.match(content.data):
                text = msgspec.json.decode(content.data[quote.end() :], type=str)
                content = content.inside("JSON string", text.encode())
            elif _BASE64.fullmatch(content.data):
                decoded = base64.urlsafe_b64decode(content.data + b"==")  # padding is optional
                content = _unpacked(content.inside("base64", decoded), MAX_INFLATED)
            else:
                break
            if _is_document(content):
                return content
    return None


def _is_document(content: Content) -> bool:
    return isinstance(content.json(), dict | list)


def data_contract_string(data: bytes) -> bytes:
    """UTF-8 text as .NET's DataContractSerializer writes a string."""
    return DATA_CONTRACT_STRING + b"\x9d" + len(data).to_bytes(4, "little") + data


def _text_records(data: bytes, at: int, cut: bool) -> bytes:
    parts = []
    while not (cut and at >= len(data)) and (record := data[at]) != _END_ELEMENT:
        kind, at = record & ~1, at + 1
        if kind in _FIXED_RECORDS:
            parts.append(_FIXED_RECORDS[kind])
        else:
            start = at + _LENGTH_WIDTHS[kind]
            at = start + int.from_bytes(data[at:start], "little")
            if at > len(data) and not cut:
                raise EOFError
            part = data[start:at]
            parts.append(part.decode("utf-16-le").encode() if kind in _UTF16_RECORDS else part)
        if record & 1:
            break
    return b"".join(parts)
