"""Model-labelled samples on which the scanner was developed. Values are drawn here, so that no scanner sees a leak.

In a template, `«t»` is a generated token, `«h»` a hexadecimal one, `«b»` one in base64, `«u»` a UUID, `«p»` a generated
password and `«c»` a password that a person chose.
"""

import base64
import random
import re
import string
import uuid

V = "Zq8vK2mP7xW4nR9tB3cY6dF1gH5jL0sAe7Uw"
_ALPHANUMERIC = string.ascii_letters + string.digits
_BEGIN = f"-----BEGIN RSA {'PRIVATE'} KEY-----"
_END = f"-----END RSA {'PRIVATE'} KEY-----"


def fill(template, seed=0):
    """Returns the text, and the values that were put in it."""
    draw = random.Random(f"{seed}{template}")
    makers = {
        "t": lambda: "".join(draw.choices(_ALPHANUMERIC, k=draw.randint(24, 48))),
        "h": lambda: draw.randbytes(draw.choice((16, 20, 32))).hex(),
        "b": lambda: base64.b64encode(draw.randbytes(draw.choice((30, 32, 64)))).decode(),
        "u": lambda: str(uuid.UUID(bytes=draw.randbytes(16), version=4)),
        "p": lambda: "".join(draw.choices(_ALPHANUMERIC, k=7)) + draw.choice("!*^_~") + draw.randbytes(4).hex() + "Q",
        "c": lambda: draw.choice(("Harbor", "Maple", "Copper")) + draw.choice(("Gate", "-Lane", "_")) + "2291!x",
    }
    drawn = []

    def one(found):
        drawn.append(makers[found[1]]())
        return drawn[-1]

    return re.sub("«(.)»", one, template), drawn


SECRETS = [
    f"{_BEGIN}\n«b»\n«b»\n{_END}",
    f"{_BEGIN}\n«b»\n«b»",
    f"12:00:01 app | {_BEGIN}\n12:00:01 app | «b»\n12:00:01 app | «b»\n12:00:01 app | {_END}",
    f'String pem = "{_BEGIN}\\n" +\n  "«b»\\n" +\n  "«b»\\n" +\n  "{_END}";',
    "PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 2\n«b»\n«b»",
    '{"kty": "EC", "crv": "P-256", "d": "«t»"}',
    *(
        prefix + "«t»«t»"
        for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-1", "sk_live_", "sk-ant-", "sk-", "AIza")
    ),
    *r"""
eyJhbGciOiJI.eyJzdWIiOiIx.«t»
POST https://discord.com/api/webhooks/112233445566778899/«t»«t»
12:00:01 I/okhttp: Authorization: Bearer «t»
curl -H 'authorization: Basic «b»' https://example.com
Authorization: Digest username="ana", response="«h»"
Authorization: AWS4-HMAC-SHA256 SignedHeaders=host;x-amz-date, Signature=«h»
Proxy-Authorization: «t»
{"headers": {"Authorization": "Bearer «u»"}}
map[Authorization:[Bearer «t»] X-Api-Key:[«h»]]
Cookie: theme=dark; sid=«t»
Set-Cookie: sid="«t»"; Path=/; HttpOnly
Set-Cookie: a=b; Expires=Wed, 21 Oct 2026 07:28:00 GMT; HttpOnly, _shop_session=«h»; Path=/
{"set-cookie": ["a=b==", "c=d"], "cookie": "sid=«t»=="}
{"set-cookie": ["theme=dark; Path=/", "sid=«t»; HttpOnly"]}
Cookie: g_state={"i_l":0}; a=""; sid=«t»
'HTTP_COOKIE': 'csrftoken=«t»; sessionid=«h»'
document.cookie = "connect.sid=s%3A«t».«t»"
{"cookies":[{"name":"_app","value":"«t»","domain":"shop.dev","httpOnly":true}],"origins":[]}
{"cookies": {"sid": "«t»"}}
{"localStorage":[{"name":"accessToken","value":"«t»"}]}
curl 'https://example.com' -b 'sid=«t»'
curl --cookie sid=«t» https://example.com
[(b'authorization', b'Basic «b»'), (b'x-api-key', b'«h»')]
**Authorization:** `Bearer Bearer «t»`
Authorization: Token token="«t»"
{ name: 'Cookie', value: 'sid=«t»' }
{"value": "«h»", "name": "x-auth-token"}
{"key": "X-API-Key", "value": "«h»", "type": "text"}
sent it with Bearer «t»
X-Api-Key: «h»
> PRIVATE-TOKEN: «t»
Ocp-Apim-Subscription-Key: «h»
x-amz-security-token: «b»«t»
proxy_set_header X-Internal-Token "«t»";
headers=[Accept:"*/*", X-Auth-Token:"«u»"]
request.setValue("«t»", forHTTPHeaderField: "X-API-Key")
.addHeader("X-Api-Key", "«t»")
{"refresh_token":"«t»","expires_in":3600}
{"token":"«h»"}
{"data":{"login":{"jwt":"«t»"}}}
{"Credentials": {"SecretAccessKey": "«b»", "SessionToken": "«b»"}}
{"apiKeys": ["«t»", "«t»"]}
{"auths": {"registry.acme.io": {"auth": "«b»"}}}
{"db_password": {"sensitive": true, "type": "string", "value": "«c»"}}
{"Jwt": {"Key": "«t»", "Issuer": "acme"}}
{"ParameterKey": "DBPassword", "ParameterValue": "«c»"}
{"Name": "/prod/db/password", "Type": "SecureString", "Value": "«p»"}
{"host": "db.internal", "username": "app", "password": "«c»"}
{"username": "ana", "password": "«p»"}
aws_secret_access_key = «b»
aws configure set aws_secret_access_key «b»
LATEST_API_KEY=«t»
export STRIPE_WEBHOOK_SECRET='«t»'
APP_KEY=base64:«b»
DB_PASS=«c»
PGPASSWORD=«c» psql -h db
set MAPS_KEY=«t»
$env:AZURE_CLIENT_SECRET = "«p»"
ENV NPM_TOKEN «u»
docker run -e MYSQL_ROOT_PASSWORD=«c» mysql
spring.datasource.password=«c»
spring.datasource.password=${DB_PASSWORD:«p»}
API_TOKEN=${API_TOKEN:-«t»}
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="«c»";
Using generated security password: «u»
MYAPP_UPLOAD_STORE_PASSWORD=«c»
storePassword '«c»'
secret_key_base: «h»«h»
client-key-data: «b»
//registry.npmjs.org/:_authToken=«u»
_auth=«b»
PrivateKey = «b»
requirepass «c»
SECRET_KEY = "«t»"
SECRET_KEY = 'django-insecure-x7(k#2v!m$9q@«p»)=w+4^z&r%1'
app.config['SECRET_KEY'] = '«h»'
SECRET_KEY = os.environ.get("SECRET_KEY", "«t»")
const secret = process.env.JWT_SECRET || '«t»';
const apiKey: string = "«h»";
static let apiKey = "«u»"
const API_KEY: &str = "«t»";
apiToken := "«t»"
var signingKey = []byte("«t»")
define('DB_PASSWORD', '«c»');
'client_secret' => '«t»',
#define WIFI_PASSWORD "«c»"
dataSource.setPassword("«p»");
buildConfigField "String", "API_KEY", "\"«t»\""
jwt.sign({ id: user.id }, '«t»')
requests.get(url, auth=("deploy", "«p»"))
Parameters: {"authenticity_token"=>"«b»", "commit"=>"Save"}
LoginResponse(accessToken=«t», expiresIn=3600)
token: Optional("«t»")
{AccessToken:«t» TokenType:bearer}
level=info msg="refreshed" access_token=«t» user=7
Using API key «h»
The token is «t».
Refreshed token for user 42: «t»
| API key | «t» |
Your new client secret (shown once): «t»
<add key="ApiKey" value="«h»" />
<password>«p»</password>
<wsse:Password Type="PasswordText">«p»</wsse:Password>
<string name="auth_token">«t»</string>
<meta-data android:name="com.acme.API_KEY" android:value="«t»"/>
<property name="hibernate.connection.password" value="«c»"/>
<machineKey validationKey="«h»" decryptionKey="«h»" />
GET /v1/orders?api_key=«h»&page=2 HTTP/1.1
GET /maps?key=«t»&q=paris
https://acct.blob.core.windows.net/a?sv=2022-11-02&sp=r&sig=«t»%3D
https://b.s3.amazonaws.com/a?X-Amz-Expires=300&X-Amz-Signature=«h»
Location: https://app.acme.io/cb#access_token=«t»&token_type=bearer
GET /callback?code=«t»&state=abc
GET /login?next=%2Fcb%3Faccess_token%3D«t»%26a%3D1
grant_type=client_credentials&client_id=web&client_secret=«t»&scope=read
/cart;jsessionid=«h»
DATABASE_URL=postgres://app:«c»@db/app
could not connect to redis://:«t»@cache:6379/0
mongodb+srv://app:«p»@cluster0.mongodb.net/db
https://ana:«t»@git.acme.io
https://«h»@github.com/acme/app.git
jdbc:postgresql://db:5432/app?user=app&password=«c»
Server=db;Database=app;User Id=sa;Password=«c»;Encrypt=true
AccountName=acme;AccountKey=«b»;EndpointSuffix=core.windows.net
Endpoint=sb://a.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=«b»
host=db port=5432 user=app password=«c» dbname=app
app:«c»@tcp(db:3306)/app
jdbc:oracle:thin:scott/«c»@db:1521/orcl
db.internal:5432:app:app:«c»
machine api.acme.io login ana password «c»
deploy --token «t» --env prod
["deploy", "--api-key", "«h»"]
java -Dsonar.login=«h» -Djavax.net.ssl.keyStorePassword=«c» -jar a.jar
curl -u admin:«c» https://ci.acme.io
curl https://api.acme.io/v1 -u «t»:
mysql -h db -u root -p«c» app
docker login -u ci -p «t» registry.acme.io
echo '«t»' | docker login -u ci --password-stdin
redis-cli -h cache -a «c» ping
sshpass -p '«c»' ssh deploy@web1
keytool -list -storepass «c»
kubectl create secret generic db --from-literal=password=«p»
gh secret set DEPLOY_TOKEN --body «t»
ngrok config add-authtoken «t»
vault login «t»
::add-mask::«t»
CREATE USER app WITH PASSWORD '«c»';
ALTER USER 'app'@'%' IDENTIFIED BY '«c»';
+ client_secret = "«t»"
~ master_password = "«c»" -> "«c»"
SECRET_KEY: str = Field(default="«t»")
"github-oauth": {"github.com": "«h»"}
"queryString":[{"name":"key","value":"«t»"},{"name":"sig","value":"«h»"}]
jdbc:mysql://db/a?password=#«p»&ssl=true
DD_API_KEY: «h»
""".strip().splitlines(),
    "\x1b[36mAuthorization\x1b[0m: Basic «b»",
    "environment:\n  - SECRET_KEY_BASE=«t»",
    "env:\n  - name: DB_PASSWORD\n    value: «c»\n  - name: PORT",
    "production:\n  adapter: postgresql\n  username: app\n  password: «c»\n",
    "token: >-\n  «t»\n",
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ndata:\n  conn: «b»\n  other: «b»\n",
    "apiVersion: v1\ndata:\n  conn: «b»\nkind: Secret\n",
    "<key>APIKey</key>\n\t<string>«h»</string>",
    'variable "db_password" {\n  type    = string\n  default = "«c»"\n}',
    'Content-Disposition: form-data; name="api_key"\r\n\r\n«h»\r\n--boundary',
    "machine api.acme.io\n  login ana\n  password «t»\n",
    "[client]\nuser=app\npassword=«c»\n",
    ".acme.io\tTRUE\t/\tTRUE\t1798201798\tsid\t«t»\n",
    "Key      Value\n---      -----\ntoken    «t»\n",
    'val apiKey =\n    "«t»"',
    "Connecting with token «t»...",
    "token[0]=«t»",
    "X-Session-Id: «t»",
    "Sec-WebSocket-Protocol: access_token, «t»",
    "Driver={ODBC Driver 18};Server=db;Uid=app;Pwd={«p»};",
    "<name>fs.s3a.secret.key</name><value>«b»</value>",
    'smtp.login("ana@acme.io", "«p»")',
    "headers = {'Authorization': 'Bearer ' + '«t»'}",
    "INSERT INTO api_keys (user_id, api_key) VALUES (3, '«t»');",
    "GET /reset-password/«t» 200",
    "TELEGRAM=123456789:AA«t»«t»",
    'echo "root:«c»" | chpasswd',
    "Unseal Key 1: «b»",
    "Password for the elastic user is: «t»",
    "API_KEY_STRIPE=«t»",
    "PASSWORD_DB=«c»",
    "password:\n  «p»\n",
    "secrets:\n  stripe: «t»\n  other: «t»\n",
    '"tokens": {"access": "«t»", "refresh": "«t»"}',
    'SECRET = (\n  "«t»"\n  "«t»"\n)',
    "<td>API_KEY</td><td>«t»</td>",
    "id,name,api_key\n1,ana,«t»\n2,bo,«t»",
    " id | api_token \n----+------\n  1 | «t»",
    "{&quot;token&quot;:&quot;«t»&quot;}",
]

HARMLESS = [
    *r"""
commit «h», sha256 «h», request «u» took 12 ms
{"email": "qa+login@example.com", "password": "Plum-Tree-4821", "token_type": "Bearer"}
{"email": "qa+login@example.com", "password": "«p»"}
Log in as maria with password «c», or POST {"username": "maria", "password": "«c»"}
await page.fill('#password', '«c»');
E2E_PASSWORD=«c» TEST_USER_PASSWORD=«p» TEST_API_TOKEN=not-a-real-one
The Authorization header is missing. Authorization: header missing. Authorization: required
Send Authorization: Bearer <token>, or Authorization: Bearer $TOKEN, or Authorization: Bearer YOUR_TOKEN
Authorization: Bearer null
Authorization: Bearer invalid_token
Authorization: Bearer expired-token-123
Authorization: Basic dXNlcjpwYXNz
Authorization: Bearer tokens expire. Authorization: JWT validation failed; needs Authorization: Bearer header.
Authorization: Bearer eyJhbGciOiJIUzI1NiIs...
WWW-Authenticate: Bearer realm="api", error="invalid_token"
D/Authorization: user «u» allowed; payment authorization: 2026-12-25T13:05:37Z
cookie: secure=true; CSRF_TOKEN=disabled
Cookie: theme=dark
Cookie: locale=en-GB; _ga=GA1.2.1234567890.1798201798; consent=yes
gradle --code style-guide-check-rules; shop --code 7KQ4M-2XD9R-C3FNP-0TBH5 at http://localhost:5173/?t=«t»
Access-Control-Allow-Headers: content-type,authorization,x-request-id-0123456789
Set-Cookie: sid=; Max-Age=0; Path=/
the cookie: it is never stored. Cookie: sid=<value>
task-management-service-deployment-7d9f8b6c5d4e3f2a1b0c9d8e7f6a5b4c pk_live_«t»
licence 7KQ4M-2XD9R-C3FNP-0TBH5, these three words stand alone, http://localhost:5173/?t=1798201798588
agent-bridge connect HOST --code XXXXX-XXXXX-XXXXX-XXXXX
SECRET_KEY=os.environ["SECRET_KEY"]
const token = process.env.API_TOKEN; password = getpass(); secret = base64.b64decode(raw)
client = Client(api_key=settings.s3_key, token=oauth2_token, password=password1)
password: ${{ secrets.DB_PASSWORD }}
spring.datasource.password=${DB_PASSWORD}
POSTGRES_PASSWORD: postgres
postgres://postgres:postgres@localhost/app postgres://user:password@host/db redis://:${REDIS_PASSWORD}@cache
http://localhost:3000/users/ana@example.com ssh://git@github.com:22/acme/app.git
API_KEY=your-api-key-here SECRET=changeme TOKEN=xxxxxxxxxxxx DB_PASSWORD=<password>
{"nextPageToken": "«t»", "cursor": "«b»", "continuation_token": "«t»", "NextToken": "«b»"}
Idempotency-Key: «u»
Sec-WebSocket-Key: «b»
{"key": "«u»", "cacheKey": "«h»", "public_key": "«b»", "key_id": "«t»", "client_id": "«t»", "sessionId": "«u»"}
session_id=«h» request_id=«t» trace_id=«h»
Cache restored from key: Linux-node-«h»
"integrity": "sha512-«b»"
"js-tokens": "^4.0.0", "jsonwebtoken": "9.0.2", "next-auth": "5.0.0-beta.25"
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5«t» ana@laptop
token validated for user «t»; token refreshed request_id=«t»; auth: «u» logged in
"token_hash": "«h»", "api_key_id": "«t»", "ClientToken": "«u»", "session_id": "cs_test_«t»"
arn:aws:secretsmanager:eu-west-1:1:secret:db-«t» W/WindowManager: token=ActivityRecord{3f9a07c u0}
Authorization: Bearer malformed_token_12345, then SECRET_KEY = "dev-only-secret-1"
{"email": "ana@acme.io", "password": "Str0ng!Pass#2024"}
return{lastToken:null,lambda:!1,dedent:0}},token:function(e){}
PublicKeyToken=b77a5c561934e089
{"password": "Password must be at least 8 characters", "max_tokens": 4096, "token": null}
secretName: api-tls-2026, secretKeyRef: db-credentials, private_key: /etc/ssl/private/key1.pem
Parameters: {"password"=>"[FILTERED]", "token"=>"****"}
PWD=/home/ana/app2 PASS: TestLogin2 (0.01s) pass=12
password_hash: $2b$12$«t»
docker run -u 1000:1000 -p 8080:80 curl; mysql -u root -p app
if (pem.startsWith("-----BEGIN PRIVATE KEY-----")) return;
""".strip().splitlines(),
    "-----BEGIN CERTIFICATE-----\nMIIB«t»\n-----END CERTIFICATE-----",
    "-----BEGIN PUBLIC KEY-----\n«b»\n-----END PUBLIC KEY-----",
    "env:\n  - name: DB_PASSWORD\n    valueFrom:\n      secretKeyRef:\n        name: db\n        key: password",
    "kind: ConfigMap\ndata:\n  mode: production\n---\nkind: Secret\ndata:\n  token: {{ .Values.token }}",
]
