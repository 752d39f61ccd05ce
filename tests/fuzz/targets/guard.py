"""The secret guard: on a body, on a file, and on a mutated file packed into an archive or a property list."""

import bz2
import gzip
import io
import lzma
import plistlib
import tarfile
import zipfile

from agent_bridge.client.guards import scanner
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File
from tests.client.scanner import samples
from tests.fuzz import inputs
from tests.support.cast import code, seeded

REFUSAL = BridgeError

TOKEN = seeded("token", 18).hex()
OWN_KEY = seeded("own key", 24).hex()
CODE = code("open")
OWN = scanner.OwnSecrets(lambda: [(OWN_KEY, "a key")], locators={CODE.locator}, open_locators={CODE.locator})
TEXTS = [
    f'{{"headers":[{{"name":"Authorization","value":"Bearer {TOKEN}"}}],"text":"{{\\"token\\":\\"{TOKEN}\\"}}"}}',
    f'{{"cookies":[{{"name":"session","value":"{TOKEN}"}}]}}',
    f"[default]\naws_access_key_id = AKIA{TOKEN[:16].upper()}\naws_secret_access_key = {TOKEN}aB3d\n",
    f"export SECRET_KEY='{TOKEN}'\n\n# comment\nDEBUG=1\n",
    f"db:\n  password: {TOKEN}\n  url: postgres://admin:{TOKEN}@db/app?api_key={TOKEN}&a=%20\n",
    f"curl -u me:{TOKEN} -H 'X-Api-Key: {TOKEN}' -H 'Cookie: sid={TOKEN}; theme=dark' --token {TOKEN}",
    "-----BEGIN " + f"PRIVATE KEY-----\n{TOKEN * 2}\n-----END PRIVATE KEY-----\nghp_{TOKEN}",
    f"<password>{TOKEN}</password> eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.{TOKEN}",
    f"agent-bridge connect 127.0.0.1 --code {CODE.display}\n{OWN_KEY} é日本",
]


def _zip(data, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("logs/app.log"), data, method)
    return packed.getvalue()


def _tar(data):
    packed = io.BytesIO()
    member = tarfile.TarInfo("logs/app.log")
    member.size = len(data)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    # Without most of the padding, or nearly every mutation would land in it.
    return packed.getvalue()[: len(data) // 512 * 512 + 2048]


def _gzip(data):
    return gzip.compress(data, mtime=0)


def _property_list(data):
    # The list holds the payload four times, so a whole one would be slow through its size alone.
    data = data[:8192]
    text = data.decode(errors="replace")
    content = {"password": text, "note": text, text: [data, 1, {"authToken": TOKEN}]}
    return plistlib.dumps(content, fmt=plistlib.FMT_BINARY, sort_keys=False)


BODY = 0
FILES = {
    1: ("app.log", bytes),
    2: (".env", bytes),
    3: ("trace.har", bytes),
    4: ("trace.zip", _zip),
    5: ("logs.tar", _tar),
    6: ("logs.tar.gz", _gzip),
    7: ("defaults.plist", _property_list),
}


def seeds():
    for text in TEXTS:
        for mode in (BODY, *FILES):
            yield inputs.case(mode, text.encode())
        yield inputs.case(BODY, text[:12].encode() + inputs.repeat(text[12:30].encode(), 10))
    for template in samples.SECRETS:
        text, _ = samples.fill(template)
        yield inputs.case(BODY, text.encode())
    sample = TEXTS[0].encode()
    archives = [_zip(sample, method) for method in (zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)]
    archives += [_zip(sample), _tar(sample), _gzip(sample), bz2.compress(sample), lzma.compress(_tar(sample))]
    for data in [*archives, _property_list(f"ghp_{TOKEN}".encode()), TEXTS[3].encode("utf-16")]:
        yield inputs.case(1, data)
        yield inputs.case(6, data)


def run(data):
    mode, payload = inputs.split(data, 1 + len(FILES))
    if mode == BODY:
        result = scanner.scan(payload.decode(errors="replace"), "", [], OWN)
    else:
        name, pack = FILES[mode]
        result = scanner.scan("", "", [File(name, pack(payload))], OWN)
    # Not the masked files, since two Pythons may write the same archive differently.
    return result.body, result.findings
