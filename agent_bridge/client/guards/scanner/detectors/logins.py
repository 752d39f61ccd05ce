"""Passwords that are known by their position, with no name beside them: in URLs, commands and files of logins."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import sieves
from ..findings import Span
from ..views import View, as_command_line
from . import values

_ARGUMENT = rb"(?:'(?P<single>[^'\"\n]{1,200})'|\"(?P<double>[^\"\s]{1,200})\"|(?P<bare>[^\s\"'`]{1,4096}+))"
_SAME_COMMAND = rb"\b(?:[^\n|]|\\\r?\n){0,300}?[ \t]"
_IN_COMMAND = "a password in a command"


def _is_given(value: bytes) -> bool:
    is_path_or_option = value.startswith((b"-", b"/", b"$(", b"\\"))
    return not values.is_placeholder(value) and not is_path_or_option and re.search(rb"\w", value) is not None


def _is_strong(value: bytes) -> bool:
    return _is_given(value) and (values.is_chosen(value) or values.is_generated(value, 8))


def _is_generated(value: bytes) -> bool:
    return values.is_generated(value, 12)


def _is_drawn_password(value: bytes) -> bool:
    """Tell whether a value is generated, and is no id, path or mapping, as the same position holds elsewhere."""
    if re.fullmatch(rb"[a-z]{4}(?:-[a-z]{4}){3}", value):
        # One of Apple's passwords for a single app.
        return values.oddness(value) >= 0.5
    has_both_cases = not value.islower() and not value.isupper()
    is_one_word = re.search(rb"[/:.,=(){}\[\]\\]", value) is None
    return has_both_cases and is_one_word and values.is_generated_password(value) and values.oddness(value) >= 0.6


def _is_drawn_key(value: bytes) -> bool:
    return _is_drawn_password(value) or values.is_unmistakable(value) or (len(value) >= 32 and _is_hash_like(value))


def _is_hash_like(value: bytes) -> bool:
    return values.is_hex(value) and not values.is_uuid(value) and _is_generated(value)


class _Form(NamedTuple):
    words: tuple[bytes, ...]
    """The lower-case text holds one of these."""
    pattern: bytes
    """It reads lower-case text. Its last group that matches is the secret."""
    kind: str
    is_secret: Callable[[bytes], bool] = _is_strong


_FORMS = (
    _Form(
        (b"mysql", b"mariadb"),
        rb"m(?:ysql|ariadb)(?:dump|admin|sh)?" + _SAME_COMMAND + b"-p" + _ARGUMENT,
        _IN_COMMAND,
        _is_given,
    ),
    _Form(
        (b"vault ", b"snyk ", b"ngrok ", b"wandb "),
        rb"(?:vault (?:login|operator unseal)|snyk auth|ngrok authtoken|wandb login) " + _ARGUMENT,
        _IN_COMMAND,
        _is_generated,
    ),
    # The short options that most programs use for a password or a token.
    _Form((b" -p ", b" /p", b" -w "), rb" (?:-[pw] |/p[ :])" + _ARGUMENT, _IN_COMMAND, _is_drawn_password),
    _Form((b"7z", b"rar "), rb"(?:7za?|rar)(?= )" + _SAME_COMMAND + b"-p" + _ARGUMENT, _IN_COMMAND),
    _Form((b"ssh-keygen",), rb"ssh-keygen" + _SAME_COMMAND + b"-[np] " + _ARGUMENT, _IN_COMMAND),
    # A key that is given to a cipher or a signer.
    _Form(
        (b"crypt(", b"keyfor(", b"cipheriv(", b"aes.new(", b"client.new"),
        rb"(?:(?:(?:en|de)crypt|cipheriv)\([^\n,()]{1,60}+, ?|keyfor\(|aes\.new\(|client\.new[ (])"
        rb"b?[\"']([^\"'\s]{16,200}+)",
        "a password or secret key",
        _is_drawn_key,
    ),
    _Form((b" -t ", b" -k "), rb"(?<! run)(?<!exec) -[tk] " + _ARGUMENT, _IN_COMMAND, values.is_unmistakable),
    _Form(
        (b"codecov", b"coveralls", b"codacy", b"doctl", b"vercel", b"fly"),
        rb"(?:codecov|coveralls|codacy|doctl|vercel|flyctl)" + _SAME_COMMAND + b"-t[ =]" + _ARGUMENT,
        _IN_COMMAND,
        _is_generated,
    ),
    _Form(
        (b"rabbitmqctl ", b"wpa_passphrase "),
        rb"(?:rabbitmqctl (?:add_user|change_password|authenticate_user)|wpa_passphrase) \S{1,80} " + _ARGUMENT,
        _IN_COMMAND,
    ),
    _Form(
        (b"334 ugfzc3dvcmq6",), rb"334 ugfzc3dvcmq6\W{1,9}(?:[a-z ]{1,20}: ?)?([\w+/]{8,}+=*)", "a password", _is_given
    ),
    # A later argument of a call that logs in.
    _Form(
        (b"',", b'",', b", '", b', "'),
        rb"(?:connect(?:ion)?|auth(?:enticate)?|credentials?(?:\.\w{1,12})?|_bind|pdo|mysqli|sequelize"
        rb"|client(?=\([\"']\w{20})"
        rb"|algoliasearch)(?:->__construct)?\((?:[^\n,()]{1,100}+, ?){1,3}?"
        rb"[\"']([^\"'\s]{10,200}+)[\"'](?=[,)])(?!, ?[\"'][^\"'\s]{10})",
        "a password",
        _is_drawn_key,
    ),
    _Form(
        (b"cookieparser(", b">auth(", b".auth(", b".login("),
        rb"(?:cookieparser|auth|login)\([\"']([^\"'\s]{10,200}+)[\"']\)",
        "a password or secret key",
        _is_drawn_key,
    ),
    # Postman and Azure list a key under the name `value`.
    _Form(
        (b'"apikey"', b'"keyname"'),
        rb'(?:"key": ?"value"|"keyname": ?"key[12]",\s{0,40}"permissions": ?"\w{1,8}"),'
        rb'\s{0,80}"value": ?"([^"\s]{1,200})"',
        "a token or API key",
        _is_generated,
    ),
    _Form((b"random_password",), rb'"result": ?"([^"\s]{1,200})"', "a password", _is_drawn_password),
    _Form((b"::add-mask::",), rb"::add-mask::" + _ARGUMENT, _IN_COMMAND),
    _Form(
        (b"forhttpheaderfield",),
        rb'value\("([^"\s]{1,200})", forhttpheaderfield: "[\w-]{0,40}(?:key|token)"',
        "a token or API key",
        _is_generated,
    ),
    _Form((b"twine ",), rb"twine upload" + _SAME_COMMAND + b"-p " + _ARGUMENT, _IN_COMMAND),
    _Form((b"openssl enc",), rb"openssl enc" + _SAME_COMMAND + b"-k " + _ARGUMENT, _IN_COMMAND),
    _Form((b"smbclient",), rb"smbclient" + _SAME_COMMAND + rb"-u ?[\w\\/.]{1,60}%" + _ARGUMENT, _IN_COMMAND),
    _Form((b"net use",), rb"net use" + _SAME_COMMAND + rb"/user:\S{1,80} " + _ARGUMENT, _IN_COMMAND),
    _Form((b"mc alias",), rb"mc alias set(?: \S{1,200}){3} " + _ARGUMENT, _IN_COMMAND),
    _Form((b"chpasswd",), rb"echo [\"']?\w{1,40}:([^\s\"']{1,200})[\"']? ?\| ?(?:sudo )?chpasswd", _IN_COMMAND),
    _Form((b"snmp",), rb"community " + _ARGUMENT, _IN_COMMAND),
    _Form((b"bundle_",), rb"bundle_\w{1,80}(?:: |=)[\"']?[\w.-]{1,60}:([^\s\"'/]{1,200})", "a password", _is_generated),
    _Form((b"_connect(",), rb"_connect\((?:[^\n,]{1,100}, ?){2}[\"']([^\"'\s]{1,200})[\"']", "a password"),
    _Form(
        (b".login(",),
        rb"\.login\((?![^\n,]{0,80}(?:@example|test|qa))[^\n,]{1,80}, ?[\"']([^\"'\s]{1,200})[\"']",
        "a password",
        values.is_generated_password,
    ),
    _Form(
        (b"reset", b"magic", b"hook", b"/confirm", b"/verify", b"/activat"),
        rb"(?:reset[_/-]?password|password[_/-]?reset|magic[_-]?link|hooks?|/confirm|/verify(?:-email)?|/activate)"
        rb"(?:[/.][\w.-]{1,20}){0,3}/(?![a-z]{2,8}_)([\w-]{24,}+)",
        "a token in a URL",
        values.is_unmistakable,
    ),
    _Form((b"lftp ",), rb"lftp" + _SAME_COMMAND + rb"-u [\w.@-]{1,60}," + _ARGUMENT, _IN_COMMAND),
    _Form((b"8=fix",), rb"[|\x01]554=([^|\x01\s\"]{1,200})", "a password"),
    _Form((b"setuser ",), rb"acl setuser" + _SAME_COMMAND + b">" + _ARGUMENT, _IN_COMMAND),
    # A login before a host and a port, with no scheme.
    _Form(
        (b"@",),
        rb"[:/](?<=\w.)([^\s:/@\"']{10,100}+)@[\w.-]{1,100}+:[0-9]{2,5}\b",
        "a password in a connection string",
        _is_drawn_password,
    ),
    _Form((b"sshpass",), rb"sshpass -p ?" + _ARGUMENT, _IN_COMMAND, _is_given),
    _Form((b" login ",), rb" login" + _SAME_COMMAND + b"-p[ =]" + _ARGUMENT, _IN_COMMAND),
    _Form((b"mongo",), rb"mongo(?:sh|dump|restore|export|import)?" + _SAME_COMMAND + b"-p " + _ARGUMENT, _IN_COMMAND),
    _Form((b"sqlcmd",), rb"sqlcmd" + _SAME_COMMAND + b"-p ?" + _ARGUMENT, _IN_COMMAND),
    _Form((b"mosquitto_",), rb"mosquitto_[ps]ub" + _SAME_COMMAND + rb"-p (?![0-9]+\b)" + _ARGUMENT, _IN_COMMAND),
    _Form((b"redis-cli",), rb"redis-cli" + _SAME_COMMAND + b"-a " + _ARGUMENT, _IN_COMMAND, _is_given),
    _Form((b"ldap",), rb"ldap(?:search|add|modify|delete|whoami)" + _SAME_COMMAND + b"-w " + _ARGUMENT, _IN_COMMAND),
    _Form((b"zip ",), rb"zip" + _SAME_COMMAND + b"-p " + _ARGUMENT, _IN_COMMAND),
    _Form((b"htpasswd ",), rb"htpasswd -[a-z]{0,4}b[a-z]{0,4} \S{1,200} \S{1,60} " + _ARGUMENT, _IN_COMMAND),
    _Form((b"nuget push",), rb"nuget push" + _SAME_COMMAND + b"-k " + _ARGUMENT, _IN_COMMAND),
    _Form((b" pass:",), rb" pass:" + _ARGUMENT, _IN_COMMAND),
    _Form(
        (b"-stdin", b"--with-token", b"sudo -s"),
        rb"echo (?:-n )?" + _ARGUMENT + rb" ?\|(?=[^\n]{0,200}(?:-stdin|--with-token|sudo -s))",
        _IN_COMMAND,
    ),
    _Form((b"securestring",), rb"convertto-securestring (?:-string )?" + _ARGUMENT, _IN_COMMAND),
    _Form(
        (b"sqlplus ", b"jdbc:oracle"),
        rb"(?:sqlplus (?:-\w )?|jdbc:oracle:\w{1,8}:)\w{1,40}/([^\s@\"']{1,100})@",
        _IN_COMMAND,
        _is_given,
    ),
    _Form((b"identified ",), rb"identified (?:with \w{1,40} )?by (?=['\"])" + _ARGUMENT, "a password in SQL"),
    _Form(
        (b"password '", b"with password = "),
        rb"(?:user|role|login) [^\n;]{1,100}?(?:password |with password = n?)(?=')" + _ARGUMENT,
        "a password in SQL",
    ),
    _Form(
        (b"machine ", b"default login"),
        rb"(?:machine\s{1,9}\S{1,200}|default)\s{1,40}(?:login\s{1,9}\S{1,200}\s{1,40})?"
        rb"password[ \t]{1,9}([^\s\"]{1,4096}+)(?=\s{0,40}(?:\n|\Z|\"|login|machine|account))",
        "a password in a .netrc file",
        _is_given,
    ),
    _Form(
        (b":5432:", b":*:", b":6432:", b":5433:", b":5439:"),
        rb":(?:[56]43[0-9]|\*):[\w*-]{1,64}:[\w*@.-]{1,64}:(?![*:])([!#-~]{4,200}+)(?![^\s\"])",
        "a password in a .pgpass file",
    ),
    _Form((b"@tcp(",), rb":([^\s:\"']{1,100})@tcp\(", "a password in a connection string", _is_given),
    _Form((b'"auth"',), rb'"auth" (?:"\w{1,40}" )?"([^"\s]{1,200})"', _IN_COMMAND),
    _Form((b"auth plain ",), rb"auth plain ([\w+/]{12,}+=*)", _IN_COMMAND, _is_generated),
    _Form(
        (b"auth",),
        rb"auth(?:entication)?(?:=|: ?)?[(\[][\"'][^\"'\n]{0,80}[\"'], ?[\"']([^\"'\s]{1,200})[\"']",
        "a password",
        _is_generated,
    ),
    _Form(
        (b"credential",),
        rb"credentials?\([\"'][^\"'\n]{0,80}[\"'], ?[\"']([^\"'\s]{1,200})[\"']",
        "a password",
        _is_generated,
    ),
    _Form((b"getconnection(",), rb"getconnection\([^\n,]{1,200}, ?[^\n,]{1,60}, ?\"([^\"\s]{1,200})\"", "a password"),
    _Form(
        (b"hmac",),
        rb"hmac(?:\.new)?\((?:[\"']sha\w{1,4}[\"'], ?)?b?[\"']([^\"'\s]{1,200})[\"']",
        "a password or secret key",
        _is_generated,
    ),
    _Form(
        (b"jwt.",),
        rb"jwt\.(?:sign|verify|encode|decode)\([^\n]{1,200}?, ?[\"']([^\"'\s]{1,200})[\"']",
        "a password or secret key",
        _is_generated,
    ),
)
_FORM_WORDS = sieves.Words(word for form in _FORMS for word in form.words)
# The password runs to the last `@` before the host, since people leave that character unescaped.
_URL_LOGIN = rb"://([^\s:/?#\"'`<>@]{0,200}+(?:@[\w.-]{1,100}+(?=:[^\s/]{1,100}@))?)(?::([^\s\"'`]{1,1000}?))?@(?=[\w\[${%/.-])(?![^\s/\"'`,?]{0,100}@)"
# In a list of servers, each may have its own login, with no scheme before it.
_NEXT_LOGIN = (
    rb"(?:[\w.-]{1,100}+(?::[0-9]{1,5})?[,;]){1,8}([\w.-]{1,60}+):(?!//)((?>(?!://)[^\s@\"'`]){1,200}+)@(?=\w)"
)
_EXAMPLE_HOST = rb"(?:(?:my|some|your)?[_-]?(?:host(?:name)?|server|domain)[0-9]?|example\.(?:com|org|net))(?![\w.-])"
_USER_OPTION = rb" (?:-u ?|--(?:proxy-)?user[ =]|--auth[ =]|-a )[\"']?([^\s:\"'/]{0,100}+):([^\s\"'`]{0,4096}+)"


def find(view: View) -> Iterator[Span]:
    lower = view.lower
    if b"://" in lower and b"@" in lower:
        yield from _url_logins(view)
    yield from _by_position(view)
    if (b'"-' in lower or b"'-" in lower) and re.search(rb"[\"']-[a-z]", lower):
        command = as_command_line(view.text)
        for span in _by_position(command):
            if span.kind == _IN_COMMAND and b" " not in command.text[span.start : span.end]:
                yield Span(*command.source(span.start, span.end), span.kind)
    if b"secret" in lower and b"kind" in lower:
        yield from _kubernetes_secrets(view)


def _by_position(view: View) -> Iterator[Span]:
    lower = view.lower
    if b"curl" in lower or b"http " in lower:
        yield from _user_options(view)
    words = _FORM_WORDS.found_in(lower)
    for form in _FORMS:
        if not words.isdisjoint(form.words):
            for found in re.finditer(form.pattern, lower):
                start, end = found.span(found.lastindex or 0)
                if form.is_secret(view.text[start:end]):
                    yield Span(start, end, form.kind)


def _logins_in_urls(text: bytes) -> Iterator[re.Match[bytes]]:
    for first in re.finditer(_URL_LOGIN, text):
        found: re.Match[bytes] | None = first
        while found:
            yield found
            found = re.compile(_NEXT_LOGIN).match(text, found.end())


def _url_logins(view: View) -> Iterator[Span]:
    for found in _logins_in_urls(view.text):
        user = found[1]
        password = found[2] or b""
        is_port_and_path = re.match(rb"[0-9]{1,5}(?:[/?#,;)]|\Z)", password) and not password.isdigit()
        if is_port_and_path or user.startswith(b"[") or b"://" in password or password.startswith(b"pserver:"):
            continue
        host = view.lower[found.end() : found.end() + 60]
        if len(user) == len(password) == 1:
            continue
        is_illustration = len(password) <= 3 and re.match(rb"(?:\w+\.)?example\.|\W", host) is not None
        if (
            password != user
            and not is_illustration
            and not _is_example_login(user, password, host)
            and not values.is_placeholder(password)
        ):
            yield Span(*found.span(2), "a password in a URL")
        elif (
            values.is_generated(user, 20)
            and b"sentry" not in host
            and not view.lower.endswith(b"ssh", 0, found.start())
        ):
            yield Span(*found.span(1), "a token in a URL")


def _is_example_login(user: bytes, password: bytes, host: bytes) -> bool:
    if user.lower() == b"scott" and password.lower().startswith(b"tiger"):
        # The sample account of Oracle's manuals, which other databases' manuals took over.
        return True
    names_its_place = (
        re.fullmatch(rb"[A-Z_]{1,30}_(?:KEY|PASS|PASSWORD|SECRET|TOKEN)|PASS\w{0,4}", password) is not None
    )
    is_word = re.fullmatch(rb"[a-z]{1,10}", password) is not None
    is_nobody = user.lower() in (b"user", b"username", b"me", b"foo", b"login", b"myuser", b"name")
    is_nowhere = re.match(_EXAMPLE_HOST, host) is not None
    is_local_default = host.startswith(b"localhost") and user in (b"postgres", b"root")
    is_stock = values.is_stock_password(password) and (is_nobody or is_local_default)
    is_local_word = host.startswith((b"localhost", b"127.0.0.1")) and re.fullmatch(
        rb"[a-z]{2,8}(?:pass(?:word)?|key)", password
    )
    is_filler = re.fullmatch(rb"(?:abc|def|xyz|123|456|789){1,4}", password) is not None
    return names_its_place or ((is_word or is_filler) and is_nowhere) or is_stock or bool(is_local_word)


def _user_options(view: View) -> Iterator[Span]:
    for found in re.finditer(_USER_OPTION, view.text):
        command = view.lower[max(0, found.start() - 400) : found.start()]
        if b"curl" not in command and b"http " not in command:
            continue
        is_test_account = re.search(rb"@example\.|\A(?:qa|test|demo)", found[1]) and not _is_generated(found[2])
        if found[2] != found[1] and _is_given(found[2]) and not found[2].isdigit() and not is_test_account:
            yield Span(*found.span(2), _IN_COMMAND)
        elif values.is_generated(found[1], 16):
            yield Span(*found.span(1), _IN_COMMAND)


def _kubernetes_secrets(view: View) -> Iterator[Span]:
    """Find every value in a Kubernetes Secret's data, whatever its name."""
    kind = re.compile(rb"kind\"?: ?\"?(\w{1,40})")
    block = rb"ata:\r?\n(?:( {1,12}+)[^\n]*+\n?(?>\1[^\n]*+\n?)*+)|ata\": ?\{[^{}]*+"
    for data in re.finditer(block, view.text):
        if not view.text.endswith((b" d", b"\nd", b'"d', b"stringD"), 0, data.start()):
            continue
        before = view.text[max(0, data.start() - 1500) : data.start()].rpartition(b"\n---")[2]
        after = view.text[data.end() : data.end() + 60].partition(b"---")[0]
        if (kind.findall(after) or kind.findall(before))[-1:] != [b"Secret"]:
            continue
        for found in re.compile(rb": {1,9}[\"']?([^\s\"']{6,}+)").finditer(view.text, data.start() + 5, data.end()):
            if not values.is_placeholder(found[1]):
                # A Secret also holds hosts and users' names, which must not be masked wherever they stand.
                copies = None if _is_strong(found[1]) or found[1].endswith(b"=") else ()
                yield Span(*found.span(1), "a value of a Kubernetes Secret", copies=copies)
