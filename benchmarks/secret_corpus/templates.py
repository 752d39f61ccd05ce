"""Templates of attachments that hold no credential but much that looks random. They are model-written."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from dataclasses import dataclass


@dataclass(frozen=True)
class Template:
    """A file made of a head, a row that repeats with fresh values, and a tail. `separator` goes between rows."""

    name: str
    file_name: str
    row: str
    head: str = ""
    tail: str = ""
    separator: str = ""


TEMPLATES = (
    Template(
        "cdn-access-log",
        "access.log",
        row="""
<<ip>> - - [<<time %d/%b/%Y:%H:%M:%S>> +0000] "GET /<<pick assets/app|assets/vendor|img/hero>>.<<hex 20>>.js?utm_source=mail&gclid=<<urlsafe 55>> HTTP/2.0" <<pick 200|304|404>> <<digits 5>> "-" "Mozilla/5.0" rid=<<hex 32>>
""",
    ),
    Template(
        "load-balancer-log",
        "alb.log.gz",
        row="""
https <<iso>> app/prod/<<hex 16>> <<ip>>:<<digits 4>> <<ip>>:8080 0.001 0.042 0.000 200 200 412 <<digits 4>> "GET https://api.northmart.io:443/v3/products?after=<<cursor>> HTTP/1.1" "okhttp/4.12.0" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 "Root=1-<<hex 8>>-<<hex 24>>"
""",
    ),
    Template(
        "logcat-lifecycle",
        "logcat.txt",
        head="""
--------- beginning of main
""",
        row="""
<<logcat>> V WindowManager: Adding window to token=Token{<<hex 7>> ActivityRecord{<<hex 7>> u0 io.northmart/.MainActivity t<<digits 3>>}}
<<logcat>> D nativeloader: Configuring clns-4 for /data/app/~~<<urlsafe 22>>==/io.northmart-<<urlsafe 22>>==/base.apk
<<logcat>> D InputMethodManager: showSoftInput token=android.os.BinderProxy@<<hex 7>>
""",
    ),
    Template(
        "android-tombstone",
        "tombstone.txt",
        head="""
Build fingerprint: 'google/shiba/shiba:14/AP2A.240805.005/<<digits 8>>:user/release-keys'
signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x<<hex 16>>
backtrace:
""",
        row="""
      #<<digits 2>> pc <<hex 16>>  /system/lib64/lib<<word>>.so (BuildId: <<hex 32>>)
""",
    ),
    Template(
        "xcode-build",
        "xcodebuild.log",
        row=r"""
CompileSwift normal arm64 /Users/ci/DerivedData/Northmart-<<lower 28>>/Sources/<<pick PasswordField|TokenStore|Basket|Keychain>>.swift
    Signing Identity: "Apple Development: CI (<<upper 10>>)"
    Provisioning Profile: "Northmart Dev" (<<uuid>>)
    /usr/bin/codesign --force --sign <<upperhex 40>> --timestamp\=none Northmart.app
""",
    ),
    Template(
        "ios-crash",
        "Northmart.crash",
        head="""
Incident Identifier: <<upperuuid>>
CrashReporter Key:   <<hex 40>>
Exception Type:  EXC_BREAKPOINT (SIGTRAP)
Binary Images:
""",
        row="""
0x1<<hex 8>> - 0x1<<hex 8>> <<word>> arm64e  <<hex 32>> /usr/lib/lib<<word>>.dylib
""",
    ),
    Template(
        "gradle-build",
        "gradle.log",
        row="""
> Task :<<word>>:compileReleaseKotlin FROM-CACHE
Build cache key for task ':<<word>>:compileReleaseKotlin' is <<hex 32>>
Transforming /home/ci/.gradle/caches/transforms-4/<<hex 32>>/transformed/credentials-1.2.2
""",
    ),
    Template(
        "gradle-signing-report",
        "signingReport.txt",
        row="""
Variant: <<word>>Debug
Store: /home/dev/.android/debug.keystore
Alias: AndroidDebugKey
SHA1: <<fingerprint 20>>
SHA-256: <<fingerprint 32>>
""",
    ),
    Template(
        "java-auth-trace",
        "stacktrace.txt",
        row="""
<<iso>> WARN [auth,<<hex 32>>,<<hex 16>>] Authentication failed: password does not match stored value
org.springframework.security.authentication.BadCredentialsException: Bad credentials
    at io.northmart.auth.TokenService$$SpringCGLIB$$<<hex 8>>.refreshAccessToken(TokenService.java:<<digits 3>>)
    principal=UsernamePasswordAuthenticationToken [Principal=<<word>>, Credentials=[PROTECTED], Authenticated=false]
""",
    ),
    Template(
        "python-traceback",
        "traceback.txt",
        row="""
Task accounts.refresh[<<uuid>>] raised unexpected: KeyError('access_token')
Traceback (most recent call last):
  File "/srv/app/accounts/oauth.py", line <<digits 3>>, in refresh
    client = OAuth2Session(client_id=settings.CLIENT_ID, client_secret=settings.CLIENT_SECRET)
  File "/srv/app/accounts/oauth.py", line <<digits 2>>, in store
    token = payload["access_token"]
""",
    ),
    Template(
        "browser-errors",
        "console.log",
        row="""
Uncaught SyntaxError: Unexpected token '<' (at <<digits 4>>-<<hex 16>>.js:1:1)
Refused to execute inline script. Either a hash ('sha256-<<base64 32>>') or a nonce is required.
GET https://shop.northmart.io/_next/data/<<urlsafe 21>>/en/<<word>>.json 404 (Not Found)
""",
    ),
    Template(
        "go-goroutines",
        "goroutines.txt",
        row="""
goroutine <<digits 4>> [select, 4 minutes]:
northmart.io/api/auth.(*TokenCache).Get(0xc000<<hex 6>>, {0x<<hex 7>>, 0xc000<<hex 6>>})
    /go/pkg/mod/golang.org/x/oauth2@v0.0.0-2023<<digits 10>>-<<hex 12>>/token.go:<<digits 3>> +0x<<hex 3>>
""",
    ),
    Template(
        "junit-results",
        "junit.xml",
        head="""
<testsuite name="auth" hostname="runner-<<lower 8>>">
""",
        row="""
  <testcase classname="auth.<<pick PasswordReset|ApiKey|TokenRefresh>>Test" name="rejects_<<word>>[<<uuid>>]" time="0.<<digits 3>>"><system-out>order <<ulid>> created</system-out></testcase>
""",
        tail="""
</testsuite>
""",
    ),
    Template(
        "npm-lock",
        "package-lock.json",
        head="""
{"name": "storefront", "lockfileVersion": 3, "packages": {
""",
        row="""
  "node_modules/<<word>>-<<pick tokens|auth|utils|secret>>": {"version": "<<digits 1>>.<<digits 2>>.0", "integrity": "sha512-<<base64 64>>"}
""",
        tail="""
}}
""",
        separator=",",
    ),
    Template(
        "go-sum",
        "go.sum",
        row="""
northmart.io/<<word>> v1.<<digits 2>>.0 h1:<<base64 32>>
northmart.io/<<word>> v1.<<digits 2>>.0/go.mod h1:<<base64 32>>
""",
    ),
    Template(
        "pod-lock",
        "Podfile.lock",
        head="""
SPEC CHECKSUMS:
""",
        row="""
  <<pick AppAuth|GTMAppAuth|KeychainAccess|FirebaseAuth|Alamofire|SDWebImage|RNScreens|Yoga>>: <<hex 40>>
""",
        tail="""
PODFILE CHECKSUM: <<hex 40>>
""",
    ),
    Template(
        "cargo-lock",
        "Cargo.lock",
        row="""
[[package]]
name = "<<word>>"
version = "0.<<digits 2>>.1"
checksum = "<<hex 64>>"
""",
    ),
    Template(
        "anonymous-har",
        "browse.har",
        head="""
{"log": {"version": "1.2", "entries": [
""",
        row=r"""
 {"startedDateTime": "<<iso>>", "request": {"method": "GET", "url": "https://shop.northmart.io/p/<<word>>?fbclid=<<urlsafe 61>>", "headers": [{"name": "cookie", "value": "_ga=GA1.1.<<digits 9>>.<<epoch>>; locale=en"}]}, "response": {"status": 200, "headers": [{"name": "etag", "value": "W/\"<<hex 32>>\""}, {"name": "x-amz-cf-id", "value": "<<urlsafe 54>>=="}, {"name": "access-control-allow-credentials", "value": "true"}], "content": {"mimeType": "image/webp", "encoding": "base64", "text": "UklGR<<base64 300>>"}}}
""",
        tail="""
]}}
""",
        separator=",",
    ),
    Template(
        "anonymous-trace",
        "trace.zip",
        head="""
==> trace.trace <==
""",
        row="""
{"type":"before","callId":"call@<<digits 3>>","apiName":"locator.fill","params":{"selector":"#search","value":"<<word>>"},"pageId":"page@<<hex 32>>"}
{"type":"screencast-frame","sha1":"page@<<hex 32>>-<<epoch>>.jpeg","width":1280,"height":720}
""",
        tail="""
==> trace.network <==
{"type":"resource-snapshot","snapshot":{"request":{"url":"https://shop.northmart.io/","cookies":[]},"response":{"status":200,"content":{"_sha1":"<<hex 40>>.html"}}}}
""",
    ),
    Template(
        "postgres-slow-queries",
        "postgresql.log",
        row="""
<<iso>> [<<digits 5>>] LOG:  duration: <<digits 4>>.2 ms  execute: SELECT id, password_changed_at FROM users WHERE tenant_id = $1
<<iso>> [<<digits 5>>] DETAIL:  parameters: $1 = '<<uuid>>'
<<iso>> [<<digits 5>>] ERROR:  duplicate key value violates unique constraint "payments_idempotency_key"
<<iso>> [<<digits 5>>] DETAIL:  Key (idempotency_key)=(<<uuid>>) already exists.
""",
    ),
    Template(
        "rails-filtered-log",
        "production.log",
        row="""
[<<r=uuid>>] Started POST "/sessions" for <<ip>> at <<iso>>
[<<r>>]   Parameters: {"authenticity_token"=>"[FILTERED]", "email"=>"<<word>>@example.com", "password"=>"[FILTERED]"}
[<<r>>] Read fragment views/products/show:<<hex 32>>/products/<<digits 5>> (0.4ms)
""",
    ),
    Template(
        "kubernetes-describe",
        "describe.txt",
        row="""
Name:           api-<<hex 9>>-<<lower 5>>
Annotations:    checksum/secret: <<hex 64>>
    Container ID:  containerd://<<hex 64>>
    Environment:
      DB_PASSWORD:  <set to the key 'password' in secret 'api-db'>  Optional: false
    Mounts:
      /var/run/secrets/kubernetes.io/serviceaccount from kube-api-access-<<lower 5>> (ro)
""",
    ),
    Template(
        "kubernetes-manifests",
        "manifests.yaml",
        row="""
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: <<word>>, uid: <<uuid>>}
spec:
  template:
    spec:
      containers:
        - image: images.northmart.io/<<word>>@sha256:<<hex 64>>
          env:
            - name: API_TOKEN
              valueFrom:
                secretKeyRef: {name: <<word>>-credentials-<<lower 10>>, key: api-token}
      volumes:
        - secret:
            secretName: <<word>>-tls-<<lower 5>>
""",
    ),
    Template(
        "git-log",
        "git-log.txt",
        row="""
commit <<hex 40>>
Author: Ingrid Haugen <ingrid@northmart.io>

    <<pick Fix token refresh race|Validate password length|Rotate API key on logout|Cache the basket>> (#<<digits 4>>)

    Change-Id: I<<hex 40>>
""",
    ),
    Template(
        "git-diff",
        "fix.patch",
        row="""
diff --git a/src/<<f=word>>.ts b/src/<<f>>.ts
index <<hex 9>>..<<hex 9>> 100644
@@ -14,3 +14,3 @@
-  const token = localStorage.getItem('access_token');
+  const token = await secureStore.getItemAsync(ACCESS_TOKEN_KEY);
   headers.Authorization = `Bearer ${token}`;
""",
    ),
    Template(
        "paged-api-response",
        "orders.json",
        head="""
{"items": [
""",
        row="""
  {"id": "ord_<<alnum 24>>", "customer": "cus_<<alnum 14>>", "etag": "<<base64 16>>", "cursor": "<<cursor>>", "total": <<digits 4>>}
""",
        tail="""
], "nextPageToken": "<<urlsafe 48>>"}
""",
        separator=",",
    ),
    Template(
        "bucket-listing",
        "objects.json",
        head="""
{"Contents": [
""",
        row=r"""
  {"Key": "uploads/<<uuid>>/<<hex 16>>.jpg", "ETag": "\"<<hex 32>>\"", "VersionId": "<<alnum 32>>", "Size": <<digits 6>>}
""",
        tail="""
], "IsTruncated": false}
""",
        separator=",",
    ),
    Template(
        "graphql-response",
        "response.json",
        head="""
{"data": {"products": {"edges": [
""",
        row="""
  {"cursor": "<<cursor>>", "node": {"id": "<<base64 18>>", "key": "<<word>>-<<digits 4>>", "blurhash": "<<alnum 28>>"}}
""",
        tail="""
]}}, "extensions": {"persistedQuery": {"sha256Hash": "<<hex 64>>"}}}
""",
        separator=",",
    ),
    Template(
        "bug-report",
        "report.md",
        head="""
# Sign-in loops after a password change

The token is refreshed, but the app still sends the old one. Password: at least 12 characters, as the form asks.
Build <<hex 10>>, device <<upperuuid>>. Failing requests:
""",
        row="""
- <<iso>> `POST /oauth/token` gave 401, request id `<<alnum 20>>`, trace `<<hex 32>>`
""",
    ),
    Template(
        "test-accounts",
        "test-users.json",
        head="""
{"description": "Test accounts, seeded on every local run", "users": [
""",
        row="""
  {"id": "<<uuid>>", "email": "qa+<<word>>@example.com", "password": "<<pick Test1234!|password123|Passw0rd!|testpass>>", "card": "4242424242424242"}
""",
        tail="""
]}
""",
        separator=",",
    ),
    Template(
        "end-to-end-spec",
        "login.spec.ts",
        row="""
test('signs in as <<word>>', async ({ page }) => {
  await page.getByLabel('Email').fill('test-<<digits 4>>@example.com');
  await page.getByLabel('Password').fill('<<pick TestPassword1!|secret123|wrong-password>>');
  await expect(page).toHaveURL('/orders/<<uuid>>');
});
""",
    ),
    Template(
        "environment-template",
        ".env.example",
        head="""
DATABASE_URL=postgres://user:password@localhost:5432/app
""",
        row="""
<<pick MAIL|SEARCH|BILLING|MAPS>>_<<pick API_KEY|SECRET|TOKEN|PASSWORD>>=<<pick your-key-here|changeme|xxxxxxxxxxxxxxxx|REPLACE_ME|${FROM_VAULT}>>
""",
    ),
    Template(
        "workflow-references",
        "deploy.yml",
        head="""
jobs:
  deploy:
    permissions: {id-token: write}
    steps:
""",
        row="""
      - uses: northmart/<<word>>-action@<<hex 40>>
        with:
          token: ${{ secrets.DEPLOY_TOKEN }}
          key: deps-${{ hashFiles('**/yarn.lock') }}
""",
    ),
    Template(
        "masked-ci-log",
        "ci-logs.zip",
        head="""
==> build/3_Build.txt <==
""",
        row="""
<<iso>>   token: ***
<<iso>> [command]/usr/bin/git config --local http.extraheader AUTHORIZATION: basic ***
<<iso>> Cache restored from key: Linux-node-<<hex 64>>
<<iso>> HEAD is now at <<hex 7>> Merge <<hex 40>> into <<hex 40>>
""",
    ),
    Template(
        "docker-build",
        "docker-build.log",
        row="""
#<<digits 2>> sha256:<<hex 64>> 29.1MB / 29.1MB 1.2s done
#<<digits 2>> [build] RUN --mount=type=secret,id=npm_token npm ci
#<<digits 2>> writing image sha256:<<hex 64>> done
""",
    ),
    Template(
        "terraform-plan",
        "plan.txt",
        row="""
  # aws_db_instance.<<word>> will be updated in-place
      ~ password         = (sensitive value)
        id               = "db-<<upper 26>>"
        kms_key_id       = "arn:aws:kms:eu-north-1:<<digits 12>>:key/<<uuid>>"
        secret_arn       = "arn:aws:secretsmanager:eu-north-1:<<digits 12>>:secret:prod/<<word>>-<<alnum 6>>"
      ~ source_code_hash = "<<base64 32>>" -> "<<base64 32>>"
""",
    ),
    Template(
        "telemetry-spans",
        "spans.ndjson",
        row="""
{"traceId":"<<hex 32>>","spanId":"<<hex 16>>","name":"<<pick auth.verify_token|cache.get|db.query>>","attributes":{"cache.key":"product:<<hex 24>>","enduser.id":"<<ulid>>","gen_ai.usage.input_tokens":<<digits 4>>}}
""",
    ),
    Template(
        "public-key-set",
        "jwks.json",
        head="""
{"keys": [
""",
        row="""
  {"kty": "RSA", "use": "sig", "alg": "RS256", "kid": "<<urlsafe 43>>", "n": "<<urlsafe 342>>", "e": "AQAB"}
""",
        tail="""
]}
""",
        separator=",",
    ),
    Template(
        "ssh-verbose",
        "ssh.txt",
        row="""
debug1: Server host key: ssh-ed25519 SHA256:<<alnum 43>>
debug1: Authentications that can continue: publickey,password
debug1: Offering public key: /home/dev/.ssh/id_ed25519 ED25519 SHA256:<<alnum 43>>
""",
    ),
    Template(
        "curl-public-headers",
        "curl.txt",
        row="""
> GET /v3/<<word>> HTTP/2
< HTTP/2 401
< www-authenticate: Bearer realm="api", error="invalid_token"
< cf-ray: <<hex 16>>-OSL
< x-amz-id-2: <<base64 56>>
< traceparent: 00-<<hex 32>>-<<hex 16>>-01
""",
    ),
    Template(
        "kafka-consumer",
        "consumer.log.xz",
        row="""
<<iso>> INFO [Consumer clientId=orders-<<uuid>>] Cluster ID: <<urlsafe 22>>
<<iso>> INFO     sasl.jaas.config = [hidden]
<<iso>> INFO     ssl.key.password = null
<<iso>> DEBUG record partition=<<digits 1>> offset=<<digits 9>> key=<<uuid>>
""",
    ),
    Template(
        "order-export",
        "orders.csv",
        head="""
order_id,customer_id,tracking,receipt_sha256,created_at
""",
        row="""
<<ulid>>,<<alnum 28>>,1Z<<upper 16>>,<<hex 64>>,<<iso>>
""",
    ),
    Template(
        "translations",
        "strings.xml",
        head="""
<resources>
""",
        row="""
    <string name="<<word>>_password"><<pick Forgot your password?|Passwort|Enter password|Adgangskode>></string>
    <string name="<<word>>_token_expired">Your session has expired</string>
""",
        tail="""
</resources>
""",
    ),
    Template(
        "postman-variables",
        "Shop.postman_collection.json",
        head="""
{"info": {"_postman_id": "<<uuid>>", "name": "Shop"}, "item": [
""",
        row="""
  {"id": "<<uuid>>", "name": "Get <<word>>", "request": {"auth": {"type": "bearer", "bearer": [{"key": "token", "value": "{{accessToken}}"}]}, "url": "{{baseUrl}}/items/<<hex 24>>"}}
""",
        tail="""
]}
""",
        separator=",",
    ),
    Template(
        "dotnet-log",
        "powershell-output.txt",
        row="""
fail: Microsoft.AspNetCore.Server.Kestrel[13] Connection id "0HN<<upper 10>>": An unhandled exception was thrown.
Could not load 'Northmart.<<word>>, Version=4.0.0.0, Culture=neutral, PublicKeyToken=<<hex 16>>'
warn: No XML encryptor configured. Key {<<uuid>>} may be persisted to storage in unencrypted form.
""",
    ),
    Template(
        "page-source",
        "page.html",
        head="""
<!doctype html>
<form method="post"><input type="password" name="password" autocomplete="current-password"></form>
""",
        row="""
<script src="/assets/<<word>>-<<urlsafe 8>>.js" integrity="sha384-<<base64 48>>" crossorigin="anonymous"></script>
<img class="css-<<lower 7>>" data-key="<<alnum 12>>" src="data:image/png;base64,iVBORw0KGgoA<<base64 120>>">
""",
    ),
    Template(
        "diagnostics-bundle",
        "diagnostics.tar.gz",
        head="""
==> diagnostics/machine-id <==
<<hex 32>>
==> diagnostics/journal.txt <==
""",
        row="""
<<iso>> app-02 systemd[1]: Started docker-<<hex 64>>.scope.
<<iso>> app-02 api[<<digits 4>>]: access token expired for user <<uuid>>, refreshing
""",
    ),
    Template(
        "redacted-request-log",
        "api.log.bz2",
        row=r"""
{"time":"<<iso>>","reqId":"<<urlsafe 21>>","headers":{"authorization":"[Redacted]","idempotency-key":"<<uuid>>","if-none-match":"W/\"<<hex 3>>-<<alnum 27>>\""},"apiKeyId":"key_<<lower 12>>","status":<<pick 200|401|429>>}
""",
    ),
)
