"""Values that have a secret's form and guard nothing: published examples, and what an author typed to fill a gap.

Standing in a comment or a manual never excuses a value by itself, since real keys are pasted there too.
"""

import binascii
import re

from ..findings import Span
from ..views import View
from . import values

# By the document that published them.
_PUBLISHED = {
    "RFC 5849, OAuth 1.0": "dpf43f3p2l4k3l03 kd94hf93k423kf44 hh5s93j4hdidpola hdhd0244k9j7ao03 nnch734d00sl2jdk "
    "pfkkdhi9sl3r4s00 hfdp7dh39dks9884 9djdj82h48djs9d2 kkk9d7dh3k39sjv7 j49sk3j29djd dh893hdasih9 0685bd9184jfhq22 "
    "ad180jjd733klru7 jd83jd92dhsh93js ja893SD9 hdk48Djdsa xyz4992k83j47x0b j49ddk933skd9dks ll399dj47dskfjdk "
    "wOJIO9A2W5mFwDgiDvZbTSMK/PY= bYT5CMsGcbgUdFHObYMEfcx6bsw= djosJKDKJSD8743243/jdk33klY=",
    "RFC 6749, OAuth 2.0": "2YotnFZFEjr1zCsicMWpAA tGzv3JOkF0XG5Qx2TlKWIA SplxlOBeZQQYbYS6WxSbIA A3ddj3w gX1fBat3bV "
    "czZCaGRSa3F0MzpnWDFmQmF0M2JW 7Fjfp0ZBr1KtDRbnfVdmIw czZCaGRSa3F0Mzo3RmpmcDBaQnIxS3REUmJuZlZkbUl3 h480djs93hd8 "
    "i1WsRn1uB1 kDZvddkndxvhGRXZhvuDjEWhGeE=",
    "RFC 6750, bearer tokens": "mF_9.B5f-4.1JqM",
    "RFC 7009, token revocation": "45ghiukldjahdnhzdauz agabcdefddddafdd",
    "RFC 7636, PKCE": "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk",
    "RFC 7662, token introspection": "23410913-abewfq.123483",
    "RFC 8628, device grant": "GmRhmhcxhwAzkoEqiMEg_DnyEysNkuNhszIySk9eS",
    "RFC 2617, HTTP authentication": "6629fae49393a05397450978507c4ef1",
    "RFC 6265, cookies": "31d4d96e407aad42",
    "RFC 6455, WebSocket": "258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
    "MinIO's manual, for its public server": "Q3AM3UQ867SPQQA43P2F zuf+tfteSlswRu7BJ86wekitnifILbZam1KYY3TG",
    "Google Authenticator's key URI format": "JBSWY3DPEHPK3PXP JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP",
    "Azurite's manual, for the storage emulator": "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/"
    "K1SZFPTOtr/KBHBeksoGMGw==",
    "OASIS's UsernameToken profile": "weYI3nXd8LjMNVksCKFV8t3rgHh3Rw==",
    "OpenID Connect Core": "SlAV32hkKG 8xLOxBtZp8",
    "Django REST framework's manual": "401f7ac837da42b97f613d789819ff93537bee6a "
    "9944b09199c62bcf9418ad846dd0e4bbdfc6ee4b",
}
_PUBLISHED_VALUES = frozenset(" ".join(_PUBLISHED.values()).encode().split())
# People try a guard with these, so they pass only as part of a manual: the keys of AWS's manual, the login of RFC 7617,
# and the test key of Stripe's manual.
_WELL_KNOWN = rb"EXAMPLE(?:KEY)?\Z|\AQWxhZGRpbjpvcGVuIHNlc2FtZQ|_4eC39HqLyjWDarjtT1zdp7dc\Z"
# The claims of jwt.io and RFC 7519, and a single claim that names nobody, such as `{"some": "payload"}`.
_EXAMPLE_CLAIMS = rb'"1234567890"|"John Doe"|"iss":"joe"|\A\{"(?!sub|u|.*id")[a-z]{1,8}": ?"[a-z]{1,8}"[,}]'
_MANUAL_LINE = rb"\n[ \t]{1,40}(?:\* |/// |>>> |:param )|\n\.\. code|<code>|::\r?\n"
_MANUAL_BYTES = 600
_PROGRAM_FENCE = rb"\n``` ?(?:[jt]sx?|javascript|typescript|py(?:thon|con)?|ruby|go|java|php|rust)\b"
_SAMPLE_BYTES = 2000
# A status badge's token is made to be published, and shows only that picture.
_BADGE = rb"(?:badge(?:\.svg)?|shields\.io/[^\s?]{1,150})\?(?:[\w-]{1,20}=[\w-]{1,40}&){0,4}token=\Z"
_FILLER = rb"deadbeef|cafebabe|0?1234(?:5(?:6(?:7(?:8(?:90?)?)?)?)?)?|abcd(?:e(?:fg?)?)?|fedcba|0?9876543210?"
_NEIGHBOURING_KEYS = rb"sdf|asd|lkj|kjh|jkl|qwe|sdk|lsd|ksd|kjf|kje|skd|skf"


def is_example(view: View, span: Span) -> bool:
    value = view.text[span.start : span.end]
    if value.partition(b"&")[0] in _PUBLISHED_VALUES or _is_filler(value):
        return True
    if re.search(_BADGE, view.lower[max(0, span.start - 200) : span.start]):
        return True
    # A URL may hold the value with its `+` or `/` still escaped.
    if value.replace(b"%2F", b"/").replace(b"%3D", b"=") in _PUBLISHED_VALUES:
        return True
    if re.search(_WELL_KNOWN, value[: values.JUDGED_BYTES]) or _has_example_claims(value):
        return _is_in_api_docs(view, span)
    if values.names_itself(value):
        return _is_in_api_docs(view, span) or _is_in_code_sample(view, span)
    return _is_typed_at_random(view, span)


def _is_in_api_docs(view: View, span: Span) -> bool:
    return re.search(_MANUAL_LINE, view.text[max(0, span.start - _MANUAL_BYTES) : span.start]) is not None


def _is_in_code_sample(view: View, span: Span) -> bool:
    fence = view.text.rfind(b"\n```", max(0, span.start - _SAMPLE_BYTES), span.start)
    return fence >= 0 and re.compile(_PROGRAM_FENCE).match(view.text, fence) is not None


def _is_filler(value: bytes) -> bool:
    """Tell whether a value is hexadecimal filler, such as `deadbeef1234`."""
    if re.fullmatch(rb"[0-9a-f-]{12,64}", value) is None or value.isdigit():
        return False
    return len(re.sub(_FILLER + b"|-", b"", value)) <= len(value) / 5


def _is_typed_at_random(view: View, span: Span) -> bool:
    """Tell whether a short token came from fingers on neighbouring keys, as `lsdkfol23w54` did, and not a program."""
    value = view.text[span.start : span.end]
    is_a_token = b"token" in view.lower[max(0, span.start - 24) : span.start]
    if not is_a_token or re.fullmatch(rb"[0-9a-z]{8,22}", value) is None:
        return False
    letters = value.translate(None, b"0123456789")
    in_home_row = len(letters) - len(letters.translate(None, b"asdfghjkl"))
    return in_home_row >= len(letters) / 2 and re.search(_NEIGHBOURING_KEYS, value) is not None


def _has_example_claims(value: bytes) -> bool:
    found = re.match(rb"eyJ[\w-]{8,200}\.([\w-]{8,200})", value)
    if found is None:
        return False
    if len(found[1]) % 4 == 1:
        return False
    claims = binascii.a2b_base64(found[1].replace(b"-", b"+").replace(b"_", b"/") + b"==")
    return re.search(_EXAMPLE_CLAIMS, claims) is not None
