"""The codec against the type table of AMQP 1.0 (part 1, section 1.6), with bytes written out."""

from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbconsole.amqp import codec
from sbconsole.amqp.values import (
    Array,
    Byte,
    Char,
    Decimal,
    Described,
    Float32,
    Int,
    MalformedError,
    Short,
    Symbol,
    Timestamp,
    UByte,
    UInt,
    ULong,
    UShort,
)
from tests.amqp.strategies import any_values, scalars, seeded

WRITTEN = {
    "null": ("40", None),
    "true": ("41", True),
    "false": ("42", False),
    "ubyte": ("50 ff", UByte(255)),
    "ushort": ("60 fffe", UShort(65534)),
    "uint0": ("43", UInt(0)),
    "smalluint": ("52 ff", UInt(255)),
    "uint": ("70 00000100", UInt(256)),
    "ulong0": ("44", ULong(0)),
    "smallulong": ("53 ff", ULong(255)),
    "ulong": ("80 ffffffffffffffff", ULong(2**64 - 1)),
    "byte": ("51 80", Byte(-128)),
    "short": ("61 8000", Short(-32768)),
    "smallint": ("54 80", Int(-128)),
    "int": ("71 00000080", Int(128)),
    "smalllong": ("55 7f", 127),
    "long": ("81 ffffffffffffff7f", -129),
    "float": ("72 3fc00000", Float32(1.5)),
    "double": ("82 c004000000000000", -2.5),
    "decimal32": ("74 32800001", Decimal.fromhex("32800001")),
    "decimal64": ("84 31c0000000000001", Decimal.fromhex("31c0000000000001")),
    "decimal128": ("94 3040" + "00" * 14, Decimal.fromhex("3040" + "00" * 14)),
    "char": ("73 0001f600", Char("\U0001f600")),
    "timestamp": ("83 0000013167adb8a1", Timestamp(1311704463521)),
    "uuid": ("98 00112233445566778899aabbccddeeff", UUID("00112233-4455-6677-8899-aabbccddeeff")),
    "vbin8": ("a0 ff" + "fe" * 255, b"\xfe" * 255),
    "vbin32": ("b0 00000100" + "fe" * 256, b"\xfe" * 256),
    "str8": ("a1 03 68c3a9", "hé"),
    "str32": ("b1 00000100" + "c3a9" * 128, "é" * 128),
    "sym8": ("a3 02 6869", Symbol("hi")),
    "sym32": ("b3 00000100" + "61" * 256, Symbol("a" * 256)),
    "list0": ("45", []),
    "list8": ("c0 ff fe" + "40" * 254, [None] * 254),
    "list32": ("d0 00000103 000000ff" + "40" * 255, [None] * 255),
    "map8": ("c1 05 02 a10161 41", {"a": True}),
    "map32": ("d1 00000106 00000002 40 a0ff" + "00" * 255, {None: bytes(255)}),
    "array32": ("f0 0000000d 00000002 71 00000001 ffffffff", Array([Int(1), Int(-1)])),
    "described": ("00 a10355524c a10161", Described("URL", "a")),
}
ONLY_READ = {
    "boolean true": ("56 01", True),
    "boolean false": ("56 00", False),
    "array8": ("e0 04 02 54 01 ff", Array([Int(1), Int(-1)])),
    "array of symbols": ("e0 06 02 a3 0161 0162", Array([Symbol("a"), Symbol("b")])),
    "array of described": ("e0 06 01 00 5301 50 07", Array([Described(ULong(1), UByte(7))])),
    "array of zero width": ("e0 02 03 41", Array([True] * 3)),
    "empty array": ("e0 02 00 71", Array()),
    "small uint written wide": ("70 00000001", UInt(1)),
    "short string written wide": ("b1 00000001 61", "a"),
    "empty list8": ("c0 01 00", []),
    "empty map32": ("d1 00000004 00000000", {}),
    "text that is not UTF-8": ("a1 02 61ff", "a\ufffd"),
    "half of a UTF-16 pair": ("73 0000d83d", Char("\ufffd")),
}
MALFORMED = {
    "nothing": "",
    "unassigned fixed code": "57 00",
    "unassigned variable code": "a2 00",
    "unassigned compound code": "c2 01 00",
    "char beyond Unicode": "73 00110000",
    "descriptor without a value": "00 5301",
    "size beyond the data": "b0 ffffffff 00",
    "odd map": "c1 02 01 40",
    "list that overruns its size": "c0 02 02 40 40",
    "array that overruns its size": "e0 03 02 50 01 02",
    "four billion nulls": "f0 00000005 ffffffff 40",
    "arrays of arrays of nulls": "f0 00002333 000003e8 f0"
    + "00000005 0000ffff 40" * 1000
    + "00" * 6,
}


def table(cases):
    return pytest.mark.parametrize(("encoding", "value"), cases.values(), ids=cases)


def typed(value):
    """Equality that tells an int from a uint, and finds NaN equal to itself."""
    if isinstance(value, list):
        return type(value), [typed(element) for element in value]
    if isinstance(value, dict):
        return [(typed(key), typed(entry)) for key, entry in value.items()]
    if isinstance(value, Described):
        return typed(value.descriptor), typed(value.value)
    return type(value), repr(value)


def test_the_tables_cover_all_39_format_codes_and_the_descriptor():
    assert len({encoding[:2] for encoding, _ in (WRITTEN | ONLY_READ).values()}) == 40


@table(WRITTEN | ONLY_READ)
def test_decodes_and_skips_the_specified_encoding(encoding, value):
    data = bytes.fromhex(encoding)
    decoded, end = codec.decode(b"\xff" + data + b"\xff", 1)
    assert typed(decoded) == typed(value)
    assert end - 1 == codec.skip(data + b"\xff", 0) == len(data)


@table(WRITTEN)
def test_writes_the_specified_encoding(encoding, value):
    assert codec.encode(value) == bytes.fromhex(encoding)


@table(WRITTEN | ONLY_READ)
def test_every_truncation_is_malformed(encoding, value):
    data = bytes.fromhex(encoding)
    for length in range(len(data)):
        for read in (codec.decode, codec.skip):
            with pytest.raises(MalformedError):
                read(data[:length], 0)


@pytest.mark.parametrize("encoding", MALFORMED.values(), ids=MALFORMED)
def test_malformed_input_is_refused(encoding):
    with pytest.raises(MalformedError):
        codec.decode(bytes.fromhex(encoding))


@pytest.mark.parametrize(
    "encoding", ["", "a1 00", "c0 02 01 a1 01 61", "c0 03 01 40 40", "c1 02 01 40", "c0 00"]
)
def test_split_refuses_what_is_not_a_whole_list_or_map(encoding):
    with pytest.raises(MalformedError):
        codec.split(bytes.fromhex(encoding), 0)


def test_nesting_is_refused_past_the_limit():
    data = codec.NULL
    for _ in range(codec.MAX_NESTING):
        data = codec.join(codec.LIST, [data])
    assert codec.decode(data)[1] == len(data)
    with pytest.raises(MalformedError, match="nested"):
        codec.decode(codec.join(codec.LIST, [data]))


def test_endless_descriptors_are_refused():
    with pytest.raises(MalformedError, match="nested"):
        codec.decode(bytes(100_000))


@pytest.mark.parametrize(
    "value", [UByte(256), UInt(-1), Int(2**31), 2**63, Float32(1e300)], ids=repr
)
def test_a_number_that_does_not_fit_is_refused(value):
    with pytest.raises(ValueError, match="does not fit"):
        codec.encode(value)


def test_an_array_of_mixed_types_is_refused():
    with pytest.raises(TypeError, match="one type"):
        codec.encode(Array([1, "a"]))


def test_a_timestamp_is_milliseconds_since_1970():
    moment = datetime(2011, 7, 26, 18, 21, 3, 521000, UTC)
    assert codec.encode(moment) == bytes.fromhex("83 0000013167adb8a1")
    assert Timestamp(1311704463521).moment() == moment


def test_dotnets_never_is_clamped_to_the_year_9999():
    assert Timestamp(253402300800000).moment().year == 9999


@seeded
@given(any_values | (scalars | st.lists(scalars, max_size=2)).map(lambda value: Array([value] * 2)))
def test_values_keep_their_wire_types_through_a_round_trip(value):
    assert typed(codec.decode(codec.encode(value))[0]) == typed(value)


@seeded
@given(any_values, st.integers(0, 999), st.binary(min_size=1, max_size=3))
def test_damaged_bytes_are_malformed_or_end_where_skip_says(value, place, damage):
    data = bytearray(codec.encode(value))
    place %= len(data)
    data[place : place + len(damage)] = damage
    with suppress(MalformedError):
        assert codec.decode(bytes(data))[1] == codec.skip(bytes(data), 0)
