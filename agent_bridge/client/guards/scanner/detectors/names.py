"""What the name of a key, variable, header or option says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class Meaning(Enum):
    SECRET = auto()
    """A service's password or a signing secret. A person may have made it up."""
    PASSWORD = auto()
    """A password that may be a test account's."""
    TOKEN = auto()
    """A credential, if its value is generated."""
    MENTION = auto()
    """A credential's word stands earlier in the name, as in `API_KEY_STRIPE`."""
    KEY = auto()
    """More often an id than a credential."""
    URL_PARAMETER = auto()
    """A credential in a URL or a form, and an id or a checksum elsewhere."""


STEMS = (
    rb"pass|pw|secret|token|key|auth|cred|jwt|bearer|sess|sig|sid|code|salt|psk|pat|seed|assertion|hmac|ticket"
    rb"|mnemonic|sonar|pepper|cookie|appid|dockerconfig|encrypt|refresh|saml|honeycomb"
)
"""Every name that has a meaning holds one of these."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words after the one that matters, as in `API_KEY_PROD`.
_SUFFIXES = _words(
    "value val b base hex plain plaintext raw data str string text bytes header prod production live staging stage dev "
    "old new current previous primary secondary backup v encoded default confirmation confirm override literal json"
)
_TEST_ACCOUNTS = _words("test tests testing qa demo example sample fake dummy mock cypress playwright fixture tester")
_SERVICES = _words(
    "db database datasource postgres postgresql pg mysql mariadb mongo mongodb redis smtp mail imap ldap bind root sa "
    "rabbitmq rabbit amqp mq mqtt kafka sasl broker elastic elasticsearch es opensearch keystore truststore store key "
    "ssl tls cert certificate signing proxy ftp sftp ssh registry docker nexus artifactory maven sonatype ossrh master "
    "oracle mssql sql jdbc hibernate connection vpn wifi wpa grafana gf keycloak minio influxdb cassandra clickhouse "
    "neo snowflake replication repl gpg pfx vault service svc become sudo ansible host server admin twine pypi npm "
    "specific administrator auth relay relayhost git rds prod "
    "production spring api client encryption backup restic match"
)
_SERVICE_PASSWORDS = _words(
    "authtok pgpassword requirepass masterauth storepass keypass sshpass bindpw rootpw passphrase psk"
)
_SECRET_KEYS = _words(
    "secret validation decryption signing encryption master private priv hmac jwt crypto cipher aes shared preshared"
)
_TOKEN_KEYS = _words(
    "api access auth app application account subscription client license licence service admin write deploy consumer "
    "functions function integration routing ingest ingestion server session stream sdk developer security storage "
    "webhook unseal recovery fernet role insert sas token instrumentation"
)
_PUBLIC = _words(
    "surrogate kms creation starting update purchase grant action "
    "public pub publishable idempotency idempotent cache foreign partition sort row object site websocket socket host "
    "page next prev continuation continue cursor pagination paging sync resume cancel cancellation change dedup "
    "deduplication lock trace request correlation project issue translation routing_ hash range anon verify gpg"
)
# A name that ends in one of these describes a credential, and is not one.
_DESCRIPTIONS = _words(
    "id ids uid uuid guid name hash hashed digest sha md checksum fingerprint thumbprint url uri endpoint type path "
    "file ref version arn prefix hint etag nonce state challenge cursor jti kid identifier public pub user username "
    "commit revision rev address owner cert certificate ca label alias oid hmac mac input output result example"
)
_TOKEN_NAMES = _words(
    "authident samlresponse honeycombteam secretid codeverifier clientassertion otpseed totpseed sonarlogin dsonarlogin"
)
_NOT_PASSWORDS = _words("bypass compass surpass overpass oldpwd")


@lru_cache(maxsize=4096)
def meaning(name: bytes) -> Meaning | None:
    words = _split(name)
    while len(words) > 1 and words[-1] in _SUFFIXES and words[-2:] != ["key", "string"]:
        words.pop()
    if not words:
        return None
    last = words[-1]
    before = words[-2] if len(words) > 1 else ""
    is_for_tests = b"e2e" in name.lower() or not _TEST_ACCOUNTS.isdisjoint(words)
    if before + last in _TOKEN_NAMES or last == "mnemonic":
        return Meaning.TOKEN
    if last in _SERVICE_PASSWORDS or last.endswith(("password", "passwords", "passwd", "pwd", "pass")) or last == "pw":
        return None if is_for_tests or last in _NOT_PASSWORDS else _password_meaning(words)
    if last.endswith(("secret", "secrets", "secretkey")):
        return Meaning.TOKEN if is_for_tests else Meaning.SECRET
    if last.endswith(("token", "tokens")):
        qualifier = last.removesuffix("s").removesuffix("token") or before
        is_public = qualifier in _PUBLIC and qualifier not in ("request", "project", "verify", "site")
        return None if is_public or (qualifier == "key" and "public" in words) else Meaning.TOKEN
    if last.endswith(("key", "keys")):
        return _key_meaning(name, last.removesuffix("s").removesuffix("key") or before, is_for_tests)
    return _other_meaning(name, before, last) or _mention(words, is_for_tests)


def is_description(name: bytes) -> bool:
    words = _split(name)
    return bool(words) and (words[-1] in _DESCRIPTIONS or not _PUBLIC.isdisjoint(words))


def _split(name: bytes) -> list[str]:
    return [word.lower().decode() for word in re.findall(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _mention(words: list[str], is_for_tests: bool) -> Meaning | None:
    if is_for_tests or not _DESCRIPTIONS.isdisjoint(words[-2:]) or not _PUBLIC.isdisjoint(words):
        return None
    if words[-2:-1] in (["password"], ["pass"]) and words[-1] in _SERVICES:
        return Meaning.SECRET
    is_mentioned = re.search(r"\b(?:token|secret|password|(?:api|access|private) ?key)\b", " ".join(words[-4:]))
    return Meaning.MENTION if is_mentioned else None


def _password_meaning(words: list[str]) -> Meaning:
    joined = re.sub("pass(?:w(?:or)?d)?$|pwd?$", "", words[-1])
    is_for_a_service = words[-1] in _SERVICE_PASSWORDS or not _SERVICES.isdisjoint([*words[:-1], joined])
    return Meaning.SECRET if is_for_a_service else Meaning.PASSWORD


def _key_meaning(name: bytes, qualifier: str, is_for_tests: bool) -> Meaning | None:
    if qualifier in _PUBLIC:
        return None
    if qualifier in _SECRET_KEYS and not is_for_tests:
        return Meaning.SECRET
    is_variable = name.isupper() and b"_" in name
    return Meaning.TOKEN if qualifier in _TOKEN_KEYS or qualifier in _SECRET_KEYS or is_variable else Meaning.KEY


def _other_meaning(name: bytes, before: str, last: str) -> Meaning | None:
    if last in (
        "auth",
        "oauth",
        "authentication",
        "authorization",
        "credential",
        "credentials",
        "creds",
        "jwt",
        "bearer",
    ):
        return Meaning.TOKEN
    if last.endswith("sessid") or last in ("jsessionid", "sessionid") or before + last in ("connectsid", "authcode"):
        return Meaning.TOKEN
    if before + last in ("authorizationcode", "accesssignature") or (
        last == "salt" and (name.isupper() or before in _SECRET_KEYS)
    ):
        return Meaning.TOKEN
    if last == "pat" and before in ("github", "gh", "gitlab", "devops", "azure", "ado", "docker", "jira", "ext"):
        return Meaning.TOKEN
    if last in ("pepper", "dockerconfigjson") or before + last in ("sessioncookie", "authcookie"):
        return Meaning.TOKEN
    if name == b"-setcookie" or before + last in ("erlangcookie", "releasecookie"):
        return Meaning.TOKEN
    if last == "passcode":
        return Meaning.PASSWORD
    if before + last == "keymaterial":
        return Meaning.SECRET
    if before + last in ("accesscode", "recoverycode", "backupcode", "resetcode") or last == "signing":
        return Meaning.MENTION
    if last in ("session", "pat", "hmac", "encrypt", "refresh") or before + last == "sessionid":
        return Meaning.KEY
    if before + last == "accountsid":
        return None
    if last in ("sig", "signature", "code", "sid", "assertion", "ticket", "appid"):
        return Meaning.URL_PARAMETER
    return None
