"""Archives are searched and rebuilt, or say why they cannot be."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest

from .helpers import masked, scan, tarred, unpacked, zipped
from .samples import V

LINE = f"Cookie: sid={V}".encode()
PACKINGS = {
    "zip": lambda data: zipped({"a": data}),
    "stored zip": lambda data: zipped({"a": data}, zipfile.ZIP_STORED),
    "bzip2 zip": lambda data: zipped({"a": data}, zipfile.ZIP_BZIP2),
    "lzma zip": lambda data: zipped({"a": data}, zipfile.ZIP_LZMA),
    "gzip": gzip.compress,
    "two gzip streams": lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:]),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "tar": lambda data: tarred({"é" * 120: data}),
    "gnu tar": lambda data: tarred({"a" * 120: data}, format=tarfile.GNU_FORMAT),
    "zip in tar.xz": lambda data: tarred({"run/trace.zip": zipped({"a": data})}, "w:xz", preset=0),
}


@pytest.mark.parametrize("form", PACKINGS)
def test_an_archive_is_rebuilt_without_its_secret(form):
    (file,) = masked("", ("a.bin", PACKINGS[form](LINE))).files
    assert unpacked(file.data) == unpacked(PACKINGS[form](b"Cookie: sid=[REDACTED]"))


@pytest.mark.parametrize("form", PACKINGS)
def test_a_clean_archive_is_left_as_it_is(form):
    data = PACKINGS[form](b"nothing to see in this file")
    assert scan("", ("a.bin", data))[1:3] == ((("a.bin", data),), ())


def test_a_finding_names_the_path_through_the_archives():
    (finding,) = scan("", ("logs.tar.xz", PACKINGS["zip in tar.xz"](LINE))).findings
    assert finding.place.endswith("run/trace.zip/a, line 1")


def named_gzip():
    buffer = io.BytesIO()
    with gzip.GzipFile(f"ghp_{V}", "w", fileobj=buffer) as file:
        file.write(b"kept")
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        zipped({"a": b"kept"}, comment=LINE),
        zipped({"a": b"kept"}) + LINE,
        b"#!/bin/sh\n" + LINE + b"\n" + zipped({"a": b"kept"}),
        zipped({"earlier": LINE}) + zipped({"a": b"kept"}),
        gzip.compress(b"kept") + LINE,
        named_gzip(),
        tarred({"a": b"kept"}) + LINE,
        tarred({"a": b"kept"}) + tarred({"later": gzip.compress(LINE)}),
        tarred({"a": b"kept"}, pax_headers={"comment": LINE.decode()}),
    ],
    ids=range(9),
)
def test_a_secret_outside_the_members_is_removed(data):
    (file,) = masked("", ("a.bin", data)).files
    assert V.encode() not in file.data and list(unpacked(file.data).values()) == [b"kept"]


def encrypted_zip():
    data = bytearray(zipped({"a": b"text"}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    return bytes(data)


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else b"text"


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: zipped({"a": b"text"})[:-9], "damaged"),
        (lambda: zipped({"a": LINE}, zipfile.ZIP_LZMA).replace(b"\x5d\0\0", b"\xff\xff\xff"), "damaged"),
        (lambda: tarred({"a": b"text", "b": LINE}).replace(b"b\0\0", b"c\0\0"), "damaged"),
        (lambda: lzma.compress(LINE, preset=0)[:-9], "damaged"),
        (encrypted_zip, "encrypted"),
        (lambda: gzip.compress(bytes(2**20), 1) * 65, "more than 64 MiB"),
        (lambda: nested(12), "nested too deeply"),
        (lambda: b"7z\xbc\xaf\x27\x1c" + bytes(30), "7z format"),
        (lambda: b"Rar!\x1a\x07\x01\0" + bytes(30), "RAR format"),
        (lambda: b"\x28\xb5\x2f\xfd" + bytes(30), "Zstandard format"),
    ],
    ids=range(10),
)
def test_an_archive_that_cannot_be_searched_says_why(make, reason):
    (finding,) = scan("", ("a.bin", make())).findings
    assert "cannot be searched" in finding.kind and reason in finding.kind
    assert not finding.maskable and len(bytes.fromhex(finding.value)) == 32


@pytest.mark.parametrize("form", PACKINGS)
def test_an_archive_with_a_changed_byte_raises_nothing_and_what_is_masked_passes(form):
    draw = random.Random(form)
    whole = PACKINGS[form](LINE)
    for _ in range(40):
        data = bytearray(whole)
        data[draw.randrange(min(len(data), 1600))] = draw.randrange(256)
        result = scan("", ("a.bin", bytes(data)))
        assert not all(finding.maskable for finding in result.findings) or not scan("", *result.files).findings
