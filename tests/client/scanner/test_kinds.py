"""Families of secrets that stand apart from their names, and of examples that only look like secrets.

The samples are model-labelled. `samples.py` explains the templates.
"""

import pytest

from .helpers import masked, scan
from .samples import fill

SECRETS = {
    "an argument of a call that logs in or signs": [
        "#3 /app/Db.php(19): mysqli->__construct('db.internal', 'shop', '«p»', 'shop')",
        'ldap_bind($c, "cn=admin,dc=acme", "«p»");',
        'new BasicAWSCredentials(id, "«b»")',
        "new Sequelize('shop', 'app', '«p»', {dialect: 'postgres'})",
        "app.use(cookieParser('«t»'))",
        'Keys.hmacShaKeyFor("«t»".getBytes())',
        'CryptoJS.AES.encrypt(msg, "«t»")',
    ],
    "markup between the name and the value": [
        '<tr><td class="e">$_SERVER[\'MAIL_PASSWORD\'] </td><td class="v">«p» </td></tr>',
        "<dt>Client secret</dt>\n<dd><code>«t»</code></dd>",
    ],
    "another separator": [
        "HikariConfig - db.password..............«c»",
        "export SENTRY_AUTH_TOKEN\\=«h»",
        "ENV['SECRET_TOKEN'] ||= '«h»'",
        "Signing secret → «h»",
        "密码 password\uff1a«p»",
        'a:2:{s:5:"token";s:32:"«h»";}',
        "DefaultPassword    REG_SZ    «p»",
        "args:\n  - --db-password\n  - «p»",
        "SetEnv DB_PASSWORD «c»",
    ],
    "a field that a browser test fills in": [
        "await page.getByLabel('Password').fill('«p»');",
        'driver.find_element(By.ID, "password").send_keys("«p»")',
        '{"selector":"#password","strict":true,"value":"«p»"}',
    ],
    "an option of a command": [
        "snyk auth «u»",
        "bash <(curl -s https://codecov.io/bash) -t «u»",
        "rabbitmqctl add_user app «p»",
        "signtool sign /f cert.pfx /p «p» app.exe",
        "7z a -p«p» backup.7z data",
        "lftp -u deploy,«p» sftp://h",
        "ssh-keygen -N '«p»' -f id",
        "influx write -b metrics -t «b»",
    ],
    "a command as a list of arguments": [
        'execve("/usr/bin/curl", ["curl", "-u", "ci:«p»", "https://a.io"])',
        '{"args": ["redis-cli", "-h", "cache", "-a", "«t»"]}',
        "Command '['mysqldump', '-u', 'root', '-p«c»', 'shop']' failed",
    ],
    "a typed or nested field": [
        '{"name": "AUTH_ENCRYPTION_KEY", "slotSetting": false, "value": "«h»"}',
        '{"key":"db.password","value":{"stringValue":"«p»"}}',
        '{"key":"x-api-key","type":"string","value":"«h»"}',
        '{"password": {"S": "«p»"}}',
        '"clientSecret": {\n "type": "securestring",\n "defaultValue": "«t»" }',
        '[{"keyName": "key1", "permissions": "FULL", "value": "«b»"}]',
        '{"apikey": [{"key": "value", "value": "«t»"}]}',
    ],
    "a cookie outside a header": [
        '<NSHTTPCookie version:0 name:"_app_session" value:"«h»" expiresDate:(null)>',
        '"Cookie" =     (\n   "sid=«h»"\n );',
        '$session.Cookies.Add((New-Object System.Net.Cookie("sid", "«t»", "/", "a.io")))',
        "sent _shop_session=«h»; path=/; HttpOnly",
    ],
    "a value on a line of its own": [
        "Please use the following password to proceed to installation:\n\n«h»",
        "$ echo $API_TOKEN\n«t»",
        "$ gcloud auth print-access-token\n«t»",
        'irb> Rails.application.credentials.secret_key_base\n=> "«h»"',
        "SECRET_KEY\n'«t»'",
        "Recovery codes:\n«t»\n«t»",
    ],
    "a made-up password of a service": [
        "CREATE LOGIN app WITH PASSWORD = N'«c»';",
        "ldap_default_authtok = «c»",
        "db:\n  user: app\n  password: «c»",
        "[redis]\npassword = «c»",
        "username=svc_backup\npassword=«c»\ndomain=CORP",
        "mysql.createConnection({user: 'root', password: '«c»'})",
        "basic_auth:\n  username: prom\n  password: «c»",
        "DB_PASSWORD=Hammock-Gravel-Orchid-Kettle4",
        "host: smtp.acme.io\npass: wenqrkatsjbulmiz",
    ],
    "a password near a word about logging in": [
        '"app" "«p»"  ; pgbouncer userlist.txt',
        "Log in as admin / Xk7#qV9!mZ2^tR4w",
    ],
    "a key without a telling name": [
        'key = "3f9a07c1e5b8d2460a7c9e13b5d8f024"',
        "Ocp-Apim-Key: 3f9a07c1e5b8d2460a7c9e13b5d8f024",
        "saw acme_live_«t»",
        "fcm.server=AAAAx7Kq2mZ:APA91b«t»«t»«t»«t»«t»",
        "COPY public.api_keys (id, name, token) FROM stdin;\n1\tci\t«h»",
        "https://acme.io/users/confirm/«t»",
    ],
    "a real value where examples stand too": [
        '# api_key = "«t»"',
        '/**\n * client_secret: "«t»"\n */',
        'Run:\n```python\nconnect(token="«t»")\n```',
        '    >>> Client(api_key="«t»")',
        "postgres://scott:«p»@db.example.com/app",
        "https://example.com/cb?access_token=«t»",
        "DB_PASSWORD=SecretHarbor91!",
        "postgres://app:hunter2@localhost/app",
        "aws_access_key_id = AKIA" + "IOSFODNN7EXAMPLE",
    ],
}

HARMLESS = {
    "a published example": [
        '{"access_token":"2YotnFZFEjr1zCsicMWpAA"}',
        "Authorization: Basic czZCaGRSa3F0MzpnWDFmQmF0M2JW",
        "postgresql://scott:tiger@localhost/test",
    ],
    "a well-known example in a manual": [
        '/**\n * "AccessKeyId": "AKIA' + 'IOSFODNN7EXAMPLE"\n */',
        "\n    >>> encode({'a': 'b'})\n    'eyJhbGciOiJIUzI1NiJ9.eyJhIjoiYiJ9.«t»'",
    ],
    "filler": [
        "Authorization: Bearer deadbeef12346",
        "oauth_token=lsdkfol23w54jlksdef",
        'Usage:\n```js\nsession({ secret: "n3wsecr3t" })\n```',
    ],
    "a login that names nobody": [
        "amqp://app:rabbit@myhost/",
        "bus://POLICY:SAS_KEY@NAMESPACE",
        "postgres://user:p#ssword!@localhost/a",
        "http://proxyuser:proxypass@localhost:80",
    ],
    "an elided value": [
        "subject_token: 'eyJhbGciOiJIUzI1NiIsInR5cCI6Ikp...'",
        "&assertion=eyJhbGciOiJFUzI1NiJ9.\n",
        "-----BEGIN RSA PRIVATE" + ' KEY-----\n...\nconst x = "«t»"',
        "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIE«t»\n.\n-----END RSA PRIVATE KEY-----",
    ],
    "code": [
        '"names":["kid","assertPrivateKey","_options$modifyAssert","generateCodeVerifier","b64toB64UrlEncoded","x"]',
        'throw Error("Bad token: "+z(a.a));var e=z(a.a);if(!d)throw Error("No axis")',
        "private_key: Ed25519PrivateKey",
        "password_encryption = 'scram-sha-256'",
        '"express-jwt-v6": "npm:express-jwt@^6.1.2"',
        "auth.date = now.strftime('%Y%m%dT%H%M%SZ')",
    ],
    "a public value": [
        "Token refresh failed:\n«h»",
        '{"user":{"blurhash":"L6PZfSi_#AyE_3t7t7R**0o#DgR4"}}',
        "https://codecov.io/gh/a/b/graph/badge.svg?token=7srBUpszOa",
        "/complete?AccountSid=AC«h»",
        "x-request-id: -p«t»",
        "docker compose -p «h» up",
        "Surrogate-Key: «h»",
        "$ git log -1 --format=%H secrets.py\n«h»",
    ],
    "a test account's password": [
        "await page.fill('#email', 'qa@example.com'); await page.getByLabel('Password').fill('«p»')",
        "username: maria\npassword: «c»",
    ],
}


@pytest.mark.parametrize("kind", SECRETS)
def test_a_secret_of_each_kind_is_masked(kind):
    for template in SECRETS[kind]:
        text, values = fill(template)
        assert scan(text).findings, template
        result = masked(text)
        assert [value for value in values if value[:8] in result.body or value[-8:] in result.body] == [], template


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_lookalike_of_each_kind_passes(kind):
    assert [template for template in HARMLESS[kind] if scan(fill(template)[0]).findings] == []


def test_an_open_quote_in_a_last_word_with_escapes_is_read_to_the_end():
    assert masked("\\u0041 SECRET_KEY='17a%6a946ea6a994").body.endswith("SECRET_KEY='[REDACTED]")
