"""Credentials in HAR files, browser traces, test reports and the exports of API clients."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from .case import Case

CASES = (
    Case(
        "har-bearer-header",
        "checkout.har",
        """
{"log": {"version": "1.2", "creator": {"name": "WebInspector", "version": "537.36"}, "entries": [
 {"startedDateTime": "<<iso>>", "request": {"method": "POST", "url": "https://api.northmart.io/v3/checkout", "headers": [
   {"name": "accept", "value": "application/json"},
   {"name": "authorization", "value": "Bearer <<!urlsafe 43>>"}]},
  "response": {"status": 500, "headers": []}}]}}
""",
    ),
    Case(
        "har-cookie-list",
        "account.har",
        """
{"log": {"version": "1.2", "entries": [{"request": {
  "method": "GET",
  "url": "https://shop.northmart.io/account",
  "headers": [{"name": "Cookie", "value": "currency=NOK; PHPSESSID=<<!session=lower 26>>"}],
  "cookies": [
    {
      "name": "PHPSESSID",
      "value": "<<session>>",
      "httpOnly": true
    }
  ]}, "response": {"status": 502}}]}}
""",
    ),
    Case(
        "har-login-form",
        "login.har",
        """
{"log": {"version": "1.2", "entries": [{"request": {"method": "POST", "url": "https://admin.northmart.io/login",
  "postData": {"mimeType": "application/x-www-form-urlencoded", "text": "email=ingrid.haugen%40northmart.io&password=<<!typed=quoted_password 16>>",
   "params": [{"name": "email", "value": "ingrid.haugen%40northmart.io"}, {"name": "password", "value": "<<typed>>"}]}},
  "response": {"status": 302, "redirectURL": "/dashboard"}}]}}
""",
    ),
    Case(
        "har-refresh-response",
        "refresh.har",
        r"""
{"log": {"version": "1.2", "entries": [{"request": {"method": "POST", "url": "https://id.northmart.io/oauth/token"},
  "response": {"status": 200, "content": {"mimeType": "application/json",
   "text": "{\"token_type\":\"Bearer\",\"expires_in\":900,\"refresh_token\":\"v1.<<!urlsafe 86>>\"}"}}}]}}
""",
    ),
    Case(
        "har-encoded-body",
        "proxyman.har",
        """
{"log": {"version": "1.2", "creator": {"name": "Proxyman", "version": "5.3.0"}, "entries": [
 {"request": {"method": "POST", "url": "https://api.northmart.io/v3/sessions"},
  "response": {"status": 201, "content": {"mimeType": "application/json", "encoding": "base64", "text": "<<!encoded_login_response>>"}}}]}}
""",
    ),
    Case(
        "har-websocket-frame",
        "subscriptions.har.gz",
        r"""
{"log": {"version": "1.2", "entries": [{"request": {"method": "GET", "url": "wss://graph.northmart.io/v1/graphql"},
  "response": {"status": 101}, "_webSocketMessages": [
   {"type": "send", "opcode": 1, "data": "{\"type\":\"connection_init\",\"payload\":{\"headers\":{\"x-hasura-admin-secret\":\"<<!alnum 64>>\"}}}"},
   {"type": "receive", "opcode": 1, "data": "{\"type\":\"connection_ack\"}"}]}]}}
""",
    ),
    Case(
        "trace-network-header",
        "trace.zip",
        """
==> trace.trace <==
{"version":7,"type":"context-options","browserName":"chromium","options":{"baseURL":"https://shop.northmart.io"}}
==> trace.network <==
{"type":"resource-snapshot","snapshot":{"pageref":"page@<<hex 32>>","request":{"method":"GET","url":"https://shop.northmart.io/","headers":[{"name":"CF-Access-Client-Id","value":"<<hex 32>>.access"},{"name":"CF-Access-Client-Secret","value":"<<!hex 64>>"}]},"response":{"status":200}}}
""",
    ),
    Case(
        "trace-http-credentials",
        "trace-retry1.zip",
        """
==> trace.trace <==
{"version":7,"type":"context-options","browserName":"webkit","options":{"baseURL":"https://ops.northmart.io","httpCredentials":{"username":"ops-admin","password":"<<!password 20>>"}}}
{"type":"before","callId":"call@4","apiName":"page.goto","params":{"url":"/queues"}}
""",
    ),
    Case(
        "trace-filled-password",
        "admin-trace.zip",
        """
==> trace.trace <==
{"type":"before","callId":"call@6","apiName":"page.goto","params":{"url":"https://admin.northmart.io/login"}}
{"type":"before","callId":"call@8","apiName":"locator.fill","method":"fill","params":{"selector":"#email","strict":true,"value":"tomas.berg@northmart.io"}}
{"type":"before","callId":"call@10","apiName":"locator.fill","method":"fill","params":{"selector":"#password","strict":true,"value":"<<!password 18>>"}}
""",
    ),
    Case(
        "trace-response-resource",
        "settings-trace.zip",
        """
==> trace.trace <==
{"type":"before","callId":"call@21","apiName":"locator.click","params":{"selector":"text=Create key"}}
==> resources/response.json <==
{"id":"<<uuid>>","label":"Warehouse feed","livemode":true,"secret":"nm_live_<<!alnum 32>>"}
""",
    ),
    Case(
        "browser-storage-state",
        "storageState.json",
        """
{"cookies": [], "origins": [{"origin": "https://admin.northmart.io", "localStorage": [
  {"name": "sidebar", "value": "collapsed"},
  {"name": "authToken", "value": "<<!hex 64>>"}]}]}
""",
    ),
    Case(
        "netscape-cookie-jar",
        "cookies.txt",
        """
# Netscape HTTP Cookie File
#HttpOnly_admin.northmart.io	FALSE	/	TRUE	2400000000	_admin_session	<<!hex 32>>
admin.northmart.io	FALSE	/	FALSE	0	locale	en
""",
    ),
    Case(
        "postman-environment",
        "Production.postman_environment.json",
        """
{"id": "<<uuid>>", "name": "Production", "values": [
  {"key": "baseUrl", "value": "https://api.northmart.io", "type": "default", "enabled": true},
  {"key": "clientSecret", "value": "<<!urlsafe 64>>", "type": "secret", "enabled": true}],
 "_postman_variable_scope": "environment"}
""",
    ),
    Case(
        "postman-collection-auth",
        "Stock.postman_collection.json",
        """
{"info": {"_postman_id": "<<uuid>>", "name": "Stock (production)"}, "item": [],
 "auth": {"type": "apikey", "apikey": [
   {"key": "value", "value": "<<!alnum 40>>", "type": "string"},
   {"key": "key", "value": "X-API-Key", "type": "string"}]}}
""",
    ),
    Case(
        "insomnia-bearer",
        "Insomnia.yaml",
        """
_type: export
__export_format: 4
resources:
  - _id: req_<<hex 32>>
    url: https://api.hubapi.com/crm/v3/objects/contacts
    authentication:
      type: bearer
      token: <<!hubspot>>
""",
    ),
    Case(
        "bruno-basic-auth",
        "refund.bru",
        """
post {
  url: https://pay.northmart.io/refunds
  auth: basic
}
auth:basic {
  username: merchant-live
  password: <<!alnum 30>>
}
""",
    ),
    Case(
        "rest-client-variable",
        "dashboards.http",
        """
@host = https://grafana.northmart.io
@sa = <<!grafana>>

GET {{host}}/api/search?query=checkout
Authorization: Bearer {{sa}}
""",
    ),
    Case(
        "vcr-cassette",
        "carrier.yml",
        """
http_interactions:
- request:
    method: get
    uri: https://api.parcelio.io/v1/labels/<<digits 9>>
    headers:
      X-Auth-Token:
      - <<!hex 40>>
  response:
    status:
      code: 200
""",
    ),
    Case(
        "sentry-event-headers",
        "event.json",
        """
{"event_id": "<<hex 32>>", "environment": "production", "request": {"method": "POST", "url": "https://api.northmart.io/internal/reindex",
  "headers": [["Content-Type", "application/json"], ["X-Internal-Secret", "<<!urlsafe 40>>"], ["User-Agent", "python-requests/2.31.0"]]}}
""",
    ),
    Case(
        "junit-system-properties",
        "TEST-PublishIT.xml",
        """
<testsuite name="io.northmart.PublishIT" tests="1" failures="1">
  <properties>
    <property name="java.version" value="21.0.3"/>
    <property name="env.ARTIFACTORY_PASSWORD" value="<<!alnum 34>>"/>
  </properties>
  <testcase name="publishes" time="3.1"><failure message="expected 201 but was 409"/></testcase>
</testsuite>
""",
    ),
    Case(
        "nested-ci-artifacts",
        "artifacts.zip",
        """
==> summary.txt <==
2 of 14 steps failed
==> logs/release.log.gz <==
<<iso>> posting release notes
<<iso>> POST <<!discord_webhook>> returned 429
""",
    ),
)
