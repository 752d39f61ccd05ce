"""Credentials in server logs, mobile logs, stack traces and debug dumps."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from .case import Case

CASES = (
    Case(
        "nginx-partner-key-in-query",
        "access.log",
        """
<<ip>> - - [<<time %d/%b/%Y:%H:%M:%S>> +0000] "GET /healthz HTTP/1.1" 200 2 "-" "kube-probe/1.29"
<<ip>> - - [<<time %d/%b/%Y:%H:%M:%S>> +0000] "GET /v2/rates?from=EUR&to=NOK&apikey=<<!alnum 32>> HTTP/1.1" 502 157 "-" "Faraday v2.9.0"
<<ip>> - - [<<time %d/%b/%Y:%H:%M:%S>> +0000] "GET /v2/currencies HTTP/1.1" 200 4410 "-" "Faraday v2.9.0"
""",
    ),
    Case(
        "uvicorn-websocket-token",
        "realtime.log",
        """
INFO:     Application startup complete.
INFO:     ('<<ip>>', 51844) - "WebSocket /ws/orders?token=<<!jwt>>" [accepted]
INFO:     connection open
ERROR:    Exception in ASGI application
""",
    ),
    Case(
        "spring-datasource-url-on-boot",
        "application.log",
        """
<<iso>>  INFO 1 --- [main] com.zaxxer.hikari.HikariDataSource : HikariPool-1 - Starting...
<<iso>> ERROR 1 --- [main] o.s.boot.SpringApplication : Application run failed
java.lang.RuntimeException: Driver com.mysql.cj.jdbc.Driver claims to not accept jdbcUrl, jdbc:postgresql://pg-prod.northmart.internal:5432/billing?user=billing&password=<<!alnum 22>>&sslmode=require
    at com.zaxxer.hikari.util.DriverDataSource.<init>(DriverDataSource.java:110)
""",
    ),
    Case(
        "lombok-to-string",
        "payments.log",
        """
<<iso>> INFO  [main] c.n.pay.GatewayConfig - Loaded GatewayProperties(baseUrl=https://pay.northmart.io, merchantId=<<digits 8>>, sharedSecret=<<!upperhex 40>>, timeout=PT10S)
<<iso>> INFO  [main] c.n.pay.Application - Started Application in 8.412 seconds
""",
    ),
    Case(
        "apache-httpclient-wire",
        "wire.log",
        r"""
<<iso>> DEBUG org.apache.http.wire - http-outgoing-3 >> "POST /rest/shipments HTTP/1.1[\r][\n]"
<<iso>> DEBUG org.apache.http.wire - http-outgoing-3 >> "Authorization: Basic <<!basic svc-shipping 20>>[\r][\n]"
<<iso>> DEBUG org.apache.http.wire - http-outgoing-3 >> "Content-Length: 412[\r][\n]"
""",
    ),
    Case(
        "spring-rest-template-form",
        "sso.log",
        """
<<iso>> DEBUG o.s.web.client.RestTemplate : HTTP POST https://sso.northmart.io/realms/prod/protocol/openid-connect/token
<<iso>> DEBUG o.s.web.client.RestTemplate : Writing [{grant_type=[client_credentials], client_id=[stock-sync], client_secret=[<<!alnum 32>>]}] as "application/x-www-form-urlencoded"
<<iso>> DEBUG o.s.web.client.RestTemplate : Response 200 OK
""",
    ),
    Case(
        "go-struct-dump",
        "ingest.log",
        """
<<time %Y/%m/%d %H:%M:%S>> starting ingest v1.14.2
<<time %Y/%m/%d %H:%M:%S>> config: {Listen::8080 DB:{Host:pg-prod Port:5432 User:ingest Password:<<!alnum 24>> Name:events} Workers:8}
<<time %Y/%m/%d %H:%M:%S>> pq: sorry, too many clients already
""",
    ),
    Case(
        "go-header-map",
        "gateway.log",
        """
time="<<iso>>" level=debug msg="proxying request" path=/v1/stock headers="map[Accept:[application/json] User-Agent:[Go-http-client/2.0] X-Api-Key:[<<!alnum 40>>] X-Request-Id:[<<uuid>>]]"
time="<<iso>>" level=error msg="upstream timed out" path=/v1/stock
""",
    ),
    Case(
        "go-mysql-dsn",
        "migrate.log",
        """
{"level":"info","ts":<<epoch>>.114,"caller":"db/open.go:31","msg":"opening database","dsn":"catalog:<<!alnum 20>>@tcp(mysql-prod.northmart.internal:3306)/catalog?parseTime=true"}
{"level":"fatal","ts":<<epoch>>.902,"caller":"cmd/migrate.go:58","msg":"Dirty database version 41. Fix and force version."}
""",
    ),
    Case(
        "axios-error-dump",
        "node-error.log",
        """
AxiosError: Request failed with status code 422
    at settle (/app/node_modules/axios/dist/node/axios.cjs:1967:12) {
  code: 'ERR_BAD_REQUEST',
  config: {
    headers: Object [AxiosHeaders] {
      Accept: 'application/json',
      'X-Postmark-Server-Token': '<<!uuid>>',
      'User-Agent': 'axios/1.6.8'
    },
    method: 'post'
  }
}
""",
    ),
    Case(
        "pino-request-cookie",
        "web.ndjson",
        """
{"level":30,"time":<<epoch>>120,"req":{"id":81,"method":"GET","url":"/admin/refunds","headers":{"host":"shop.northmart.io","cookie":"locale=en; connect.sid=s%3A<<!urlsafe 32>>.<<!alnum 43>>"}},"res":{"statusCode":500},"msg":"request errored"}
{"level":30,"time":<<epoch>>371,"req":{"id":82,"method":"GET","url":"/favicon.ico"},"res":{"statusCode":200},"msg":"request completed"}
""",
    ),
    Case(
        "ioredis-auth-arguments",
        "queue.log",
        """
[ioredis] Unhandled error event: ReplyError: ERR max number of clients reached
    at parseError (/app/node_modules/redis-parser/lib/parser.js:179:12) {
  command: { name: 'auth', args: [ '<<!alnum 32>>' ] }
}
""",
    ),
    Case(
        "node-invalid-url",
        "boot.log",
        """
TypeError [ERR_INVALID_URL]: Invalid URL
    at new URL (node:internal/url:676:13) {
  input: '"rediss://default:<<!alnum 32>>@cache-prod.northmart.internal:6380"',
  code: 'ERR_INVALID_URL'
}
""",
    ),
    Case(
        "requests-http-error-url",
        "geocoder.log",
        """
Traceback (most recent call last):
  File "/srv/app/weather.py", line 44, in forecast
    response.raise_for_status()
requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: https://api.openweathermap.org/data/2.5/forecast?lat=59.91&lon=10.75&appid=<<!hex 32>>
""",
    ),
    Case(
        "httpx-telegram-url",
        "notifier.log",
        """
<<iso>> - apscheduler.scheduler - INFO - Scheduler started
<<iso>> - httpx - INFO - HTTP Request: POST https://api.telegram.org/bot<<!telegram>>/sendMessage "HTTP/1.1 400 Bad Request"
<<iso>> - notifier - ERROR - Message is too long
""",
    ),
    Case(
        "python-http-client-debug",
        "sync-debug.log",
        r"""
DEBUG:urllib3.connectionpool:Starting new HTTPS connection (1): api.northmart.io:443
send: b'GET /api/invoices/ HTTP/1.1\r\nHost: api.northmart.io\r\nAccept: */*\r\nAuthorization: Token <<!hex 40>>\r\n\r\n'
reply: 'HTTP/1.1 500 Internal Server Error\r\n'
""",
    ),
    Case(
        "rich-traceback-locals",
        "traceback.txt",
        """
│ ❱ 27 │   conn = connect(host=host, user=user, password=password)   │
│ ╭──────────────────── locals ────────────────────╮                 │
│ │     host = 'warehouse.northmart.internal'      │                 │
│ │ password = '<<!password 20>>'              │                 │
│ │     user = 'etl'                               │                 │
│ ╰────────────────────────────────────────────────╯                 │
OperationalError: connection timeout expired
""",
    ),
    Case(
        "called-process-error",
        "backup.log",
        """
Traceback (most recent call last):
  File "/opt/jobs/backup.py", line 61, in dump
    subprocess.run(command, check=True)
subprocess.CalledProcessError: Command '['mongodump', '--host', 'mongo-prod', '--username', 'backup', '--password', '<<!alnum 24>>', '--gzip']' returned non-zero exit status 1.
""",
    ),
    Case(
        "pydantic-settings-repr",
        "startup.log",
        """
[<<iso>>] [7] [INFO] Booting worker with pid: 7
[<<iso>>] [7] [DEBUG] Settings(env='production', model='gpt-4o', openai_api_key='<<!openai>>', max_retries=3)
[<<iso>>] [1] [CRITICAL] WORKER TIMEOUT (pid:7)
""",
    ),
    Case(
        "rails-job-arguments",
        "production.log",
        """
I, [<<iso>> #41]  INFO -- : [ActiveJob] Enqueued SyncProductsJob (Job ID: <<uuid>>) to Sidekiq(default) with arguments: "northmart.myshopify.com", "<<!shopify>>"
I, [<<iso>> #41]  INFO -- : Completed 302 Found in 88ms (ActiveRecord: 12.1ms)
""",
    ),
    Case(
        "active-record-binds",
        "sql.log",
        """
  TRANSACTION (0.3ms)  BEGIN
  Integration Update (1.1ms)  UPDATE "integrations" SET "refresh_token" = $1 WHERE "integrations"."id" = $2  [["refresh_token", "<<!urlsafe 43>>"], ["id", 9412]]
  TRANSACTION (0.9ms)  COMMIT
""",
    ),
    Case(
        "ruby-hash-inspect",
        "sidekiq.log",
        """
<<iso>> pid=12 tid=<<lower 4>> INFO: start
<<iso>> pid=12 tid=<<lower 4>> DEBUG: smtp settings {:address=>"smtp.northmart.io", :port=>587, :user_name=>"receipts", :password=>"<<!password 18>>", :authentication=>:plain}
<<iso>> pid=12 tid=<<lower 4>> WARN: Net::ReadTimeout
""",
    ),
    Case(
        "php-pdo-trace",
        "laravel.log",
        r"""
[<<time %Y-%m-%d %H:%M:%S>>] production.ERROR: SQLSTATE[HY000] [2002] Connection refused
[stacktrace]
#0 /var/www/vendor/laravel/framework/src/Illuminate/Database/Connectors/Connector.php(70): PDO->__construct('mysql:host=10.0...', 'storefront', '<<!alnum 14>>', Array)
#1 /var/www/vendor/laravel/framework/src/Illuminate/Database/Connectors/Connector.php(46): Illuminate\Database\Connectors\Connector->createPdoConnection()
""",
    ),
    Case(
        "php-print-r",
        "debug.txt",
        """
Array
(
    [endpoint] => https://sms.northmart.io/send
    [sender] => Northmart
    [api_secret] => <<!alnum 32>>
    [sandbox] => 0
)
""",
    ),
    Case(
        "serilog-service-bus",
        "worker.log",
        """
[<<time %H:%M:%S>> INF] Hosting environment: Production
[<<time %H:%M:%S>> INF] Connecting to Endpoint=sb://northmart-prod.servicebus.windows.net/;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=<<!base64 32>>
[<<time %H:%M:%S>> ERR] The messaging entity 'orders-v2' could not be found.
""",
    ),
    Case(
        "elixir-genserver-state",
        "crash.log",
        """
<<time %H:%M:%S.%L>> [error] GenServer Shop.Carrier terminating
** (MatchError) no match of right hand side value: {:error, :timeout}
    (shop 0.9.1) lib/shop/carrier.ex:52: Shop.Carrier.handle_info/2
Last message: :poll
State: %{account: "northmart", access_token: "<<!urlsafe 48>>", interval: 30000}
""",
    ),
    Case(
        "rust-debug-config",
        "panic.log",
        """
thread 'main' panicked at src/main.rs:48:10:
cannot open bucket with StorageConfig { endpoint: "https://s3.northmart.io", bucket: "invoices", access_key: "<<upper 20>>", secret_key: "<<!alnum 40>>" }: Timeout
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
""",
    ),
    Case(
        "postgres-alter-role",
        "postgresql.log",
        """
<<iso>> [8812] LOG:  checkpoint complete: wrote 412 buffers (2.5%)
<<iso>> [9120] LOG:  statement: ALTER ROLE reporting WITH LOGIN PASSWORD '<<!password 24>>';
<<iso>> [9133] ERROR:  permission denied for table orders
""",
    ),
    Case(
        "envoy-grpc-metadata",
        "envoy.log",
        """
[<<iso>>][22][debug][http] [C41][S<<digits 18>>] request headers complete (end_stream=false):
':path', '/stock.v1.Stock/Reserve'
'content-type', 'application/grpc'
'authorization', 'Bearer <<!jwt RS256 service>>'
'x-request-id', '<<uuid>>'
""",
    ),
    Case(
        "lambda-event-in-cloudwatch",
        "log-events.json",
        r"""
{"events": [
  {"timestamp": <<epoch>>000, "message": "START RequestId: <<uuid>> Version: $LATEST\n"},
  {"timestamp": <<epoch>>014, "message": "INFO\tevent {\"path\":\"/orders\",\"headers\":{\"Host\":\"api.northmart.io\",\"x-api-key\":\"<<!alnum 40>>\"},\"body\":null}\n"}
]}
""",
    ),
    Case(
        "log-search-csv-export",
        "extract.csv",
        """
Date,Service,Message
<<iso>>,crm-sync,"refreshing credentials for tenant 4471"
<<iso>>,crm-sync,"response: {""access_token"":""<<!urlsafe 72>>"",""expires_in"":86400}"
<<iso>>,crm-sync,"sync failed: 409"
""",
    ),
    Case(
        "sudo-journal-command",
        "journal.txt",
        """
<<time %b %d %H:%M:%S>> app-02 sshd[2281]: Accepted publickey for deploy from <<ip>> port 50122 ssh2
<<time %b %d %H:%M:%S>> app-02 sudo[2304]:   deploy : TTY=pts/0 ; PWD=/srv ; USER=root ; COMMAND=/usr/sbin/rabbitmqctl change_password orders <<!alnum 24>>
<<time %b %d %H:%M:%S>> app-02 systemd[1]: orders.service: Main process exited, code=exited, status=1/FAILURE
""",
    ),
    Case(
        "password-reset-link",
        "mailer.log",
        """
<<iso>> INFO  mailer: rendering reset_password for user 88213 (production)
<<iso>> DEBUG mailer: link https://shop.northmart.io/users/password/edit?reset_password_token=<<!urlsafe 20>>
<<iso>> ERROR mailer: 451 Temporary local problem
""",
    ),
    Case(
        "jvm-crash-arguments",
        "hs_err_pid1.log",
        """
# A fatal error has been detected by the Java Runtime Environment:
#  SIGSEGV (0xb) at pc=0x00007f<<hex 10>>, pid=1, tid=44
VM Arguments:
jvm_args: -Xmx2g -Dspring.profiles.active=prod -Djavax.net.ssl.keyStore=/etc/pki/app.p12 -Djavax.net.ssl.keyStorePassword=<<!alnum 20>> -XX:+UseG1GC
java_command: /app/billing.jar
""",
    ),
    Case(
        "okhttp-bearer",
        "logcat.txt",
        """
<<logcat>> I okhttp.OkHttpClient: --> GET https://api.northmart.io/v3/basket
<<logcat>> I okhttp.OkHttpClient: Authorization: Bearer <<digits 5>>|<<!alnum 40>>
<<logcat>> I okhttp.OkHttpClient: --> END GET
<<logcat>> I okhttp.OkHttpClient: <-- 500 https://api.northmart.io/v3/basket (412ms)
""",
    ),
    Case(
        "kotlin-data-class",
        "session-logcat.txt",
        """
<<logcat>> D LoginViewModel: state -> Loading
<<logcat>> D SessionStore: saved Session(userId=<<digits 7>>, refreshToken=<<!urlsafe 64>>, expiresIn=2592000)
<<logcat>> E AndroidRuntime: FATAL EXCEPTION: main
""",
    ),
    Case(
        "android-deep-link-intent",
        "activity.txt",
        """
<<logcat>> D DeepLinkActivity: onNewIntent action=android.intent.action.VIEW
<<logcat>> D DeepLinkActivity: uri=northmart://auth/callback#access_token=<<!jwt>>&expires_in=3600&refresh_token=<<!urlsafe 22>>&token_type=bearer
<<logcat>> W NavController: Ignoring navigate() call: FragmentManager has already saved its state
""",
    ),
    Case(
        "flutter-dio-log",
        "flutter-run.txt",
        """
I/flutter ( 9120): *** Request ***
I/flutter ( 9120): uri: https://api.northmart.io/v3/profile
I/flutter ( 9120): headers:
I/flutter ( 9120):  X-Parse-Session-Token: r:<<!hex 32>>
I/flutter ( 9120): *** DioException ***:
""",
    ),
    Case(
        "ios-url-response-cookie",
        "xcode-console.txt",
        """
<NSHTTPURLResponse: 0x6000<<hex 8>>> { URL: https://api.northmart.io/login } { Status Code: 200, Headers {
    "Content-Type" =     (
        "application/json"
    );
    "Set-Cookie" =     (
        "sessionid=<<!lower 32>>; HttpOnly; Max-Age=1209600; Path=/; Secure"
    );
} }
""",
    ),
    Case(
        "swift-optional-token",
        "device.log",
        """
<<iso>> Northmart[812:44102] [Keychain] read succeeded for account primary
<<iso>> Northmart[812:44102] [Auth] current auth token: Optional("<<!alnum 48>>")
<<iso>> Northmart[812:44102] [Basket] keyNotFound(CodingKeys(stringValue: "total", intValue: nil))
""",
    ),
    Case(
        "metro-redux-state",
        "metro.log",
        """
 BUNDLE  ./index.js
 LOG  Running "Northmart" with {"rootTag":11}
 LOG  rehydrated {"auth": {"idToken": "<<!jwt RS256>>", "signedIn": true}, "basket": {"items": []}}
 ERROR  TypeError: Cannot read property 'price' of undefined
""",
    ),
    Case(
        "browser-console-signalr",
        "console.log",
        """
main.<<hex 8>>.js:2 [<<iso>>] Information: Normalizing '/hubs/chat' to 'https://app.northmart.io/hubs/chat'.
main.<<hex 8>>.js:2 WebSocket connection to 'wss://app.northmart.io/hubs/chat?id=<<urlsafe 22>>&access_token=<<!jwt>>' failed:
main.<<hex 8>>.js:2 Error: Failed to start the transport 'WebSockets'
""",
    ),
    Case(
        "phpinfo-page",
        "phpinfo.html",
        """
<h2>Environment</h2>
<table>
<tr><td class="e">APP_ENV </td><td class="v">production </td></tr>
<tr><td class="e">DB_PASSWORD </td><td class="v"><<!alnum 24>> </td></tr>
<tr><td class="e">PHP_VERSION </td><td class="v">8.2.18 </td></tr>
</table>
""",
    ),
    Case(
        "actuator-env",
        "actuator-env.json",
        r"""
{"activeProfiles":["prod"],"propertySources":[{"name":"systemEnvironment","properties":{
"JAVA_HOME":{"value":"/opt/java/openjdk","origin":"System Environment Property \"JAVA_HOME\""},
"SPRING_RABBITMQ_PASSWORD":{"value":"<<!alnum 28>>","origin":"System Environment Property \"SPRING_RABBITMQ_PASSWORD\""}}}]}
""",
    ),
    Case(
        "rotated-log-webhook",
        "alerts.log.2.gz",
        """
<<iso>> INFO  alert DiskFull firing on db-01
<<iso>> ERROR notify failed: Post "<<!slack_webhook>>": context deadline exceeded
<<iso>> INFO  retrying in 30s
""",
    ),
    Case(
        "xz-log-broker-url",
        "consumer.log.xz",
        """
<<iso>> INFO  consumer starting, prefetch=20
<<iso>> WARN  lost connection to amqps://fulfilment:<<!urlsafe 32>>@mq.northmart.io/prod, reconnecting
<<iso>> INFO  channel 1 open
""",
    ),
    Case(
        "bz2-log-soap-password",
        "erp.log.bz2",
        """
<<iso>> INFO  REQ_OUT Address: https://erp.northmart.io/ws/Stock
    Payload: <soap:Envelope><soap:Header><wsse:Security><wsse:UsernameToken><wsse:Username>WEBSHOP_PROD</wsse:Username><wsse:Password Type="PasswordText"><<!password 16>></wsse:Password></wsse:UsernameToken></wsse:Security></soap:Header><soap:Body><GetStock sku="<<digits 8>>"/></soap:Body></soap:Envelope>
<<iso>> INFO  FAULT_IN ResponseCode: 500
""",
    ),
)
