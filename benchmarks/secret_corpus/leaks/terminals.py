"""Credentials in CI output, shell history and the output of command-line tools."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from .case import Case

CASES = (
    Case(
        "curl-verbose-gitlab",
        "curl.txt",
        """
* Connected to git.northmart.io (<<ip>>) port 443
> GET /api/v4/projects/118/pipelines HTTP/2
> user-agent: curl/8.6.0
> private-token: <<!gitlab>>
< HTTP/2 500
""",
    ),
    Case(
        "curl-stripe-user",
        "repro.sh",
        r"""
#!/bin/sh
curl https://api.stripe.com/v1/refunds \
  -u <<!stripe>>: \
  -d payment_intent=pi_3<<alnum 23>>
""",
    ),
    Case(
        "curl-search-user",
        "search-repro.txt",
        """
$ curl -s -u elastic:<<!alnum 20>> 'https://search-prod.northmart.io:9243/_cluster/health?pretty'
{
  "status" : "red",
  "unassigned_shards" : 4
}
""",
    ),
    Case(
        "copy-as-curl-cookie",
        "request.sh",
        r"""
curl 'https://admin.northmart.io/orders/export' \
  -H 'accept: text/csv' \
  -b '_ga=GA1.1.<<digits 9>>.<<epoch>>; JSESSIONID=<<!upperhex 32>>; theme=dark' \
  -H 'sec-fetch-mode: cors'
""",
    ),
    Case(
        "curl-client-credentials",
        "token-call.txt",
        """
$ curl -X POST https://login.microsoftonline.com/<<uuid>>/oauth2/v2.0/token -d 'client_id=<<uuid>>&grant_type=client_credentials&client_secret=<<!azure_client>>'
{"error":"invalid_request","error_description":"AADSTS90014: The required field 'scope' is missing from the credential."}
""",
    ),
    Case(
        "httpie-subscription-key",
        "httpie.txt",
        """
$ http GET https://gateway.northmart.io/loyalty/points Ocp-Apim-Subscription-Key:<<!hex 32>> member==48812
HTTP/1.1 503 Service Unavailable
Content-Length: 0
""",
    ),
    Case(
        "bash-history-mysql",
        "bash_history.txt",
        """
cd /srv/shop
mysqldump -h mysql-prod.northmart.internal -u shop -p<<!alnum 18>> shop orders > orders.sql
gzip orders.sql
""",
    ),
    Case(
        "zsh-history-export",
        "zsh_history.txt",
        """
: <<epoch>>:0;git switch fix/summaries
: <<epoch>>:0;export ANTHROPIC_API_KEY=<<!anthropic>>
: <<epoch>>:12;pnpm run summarise
""",
    ),
    Case(
        "history-redis-cli",
        "history.txt",
        """
  811  kubectl port-forward svc/redis-prod 6379 &
  812  redis-cli -h 127.0.0.1 -a <<!alnum 32>> --no-auth-warning info memory
  813  exit
""",
    ),
    Case(
        "psql-inline-password",
        "psql-session.txt",
        """
$ PGPASSWORD='<<!password 20>>' psql -h pg-prod.northmart.internal -U support shop -c 'select count(*) from stuck_orders'
 count
-------
   214
""",
    ),
    Case(
        "deploy-trace-sshpass",
        "deploy.log",
        """
+ tar czf release.tgz dist
+ sshpass -p '<<!password 16>>' scp release.tgz deploy@web-01.northmart.io:/srv/releases/
scp: /srv/releases/release.tgz: No space left on device
""",
    ),
    Case(
        "jenkins-docker-login",
        "consoleText.txt",
        """
[Pipeline] sh
+ docker login -u northmartci -p <<!docker>>
WARNING! Using --password via the CLI is insecure. Use --password-stdin.
Login Succeeded
""",
    ),
    Case(
        "actions-git-remote",
        "4_Publish.txt",
        """
<<iso>> ##[group]Run git remote -v
<<iso>> origin  https://x-access-token:<<!github_app>>@github.com/northmart/web.git (fetch)
<<iso>> ##[error]Process completed with exit code 128.
""",
    ),
    Case(
        "git-extra-header",
        "checkout.log",
        """
##[section]Starting: Fetch submodules
git -c http.extraheader="AUTHORIZATION: basic <<!basic build 52>>" submodule update --init
fatal: reference is not a tree: <<hex 40>>
""",
    ),
    Case(
        "gitlab-ci-sonar",
        "job.log",
        """
Executing "step_script" stage of the job script
$ mvn -B verify sonar:sonar -Dsonar.host.url=https://sonar.northmart.io -Dsonar.login=<<!sonar>>
[ERROR] QUALITY GATE STATUS: FAILED
ERROR: Job failed: exit code 1
""",
    ),
    Case(
        "ci-printenv",
        "environment.txt",
        """
CI=true
CIRCLE_SHA1=<<hex 40>>
CLOUDFLARE_ACCOUNT_ID=<<hex 32>>
CLOUDFLARE_API_TOKEN=<<!urlsafe 40>>
NODE_VERSION=20.12.2
""",
    ),
    Case(
        "docker-build-argument",
        "build.log",
        """
#8 [build 3/6] COPY package*.json ./
#8 DONE 0.1s
#9 [build 4/6] RUN npm config set //packages.northmart.io/:_authToken <<!npm>> && npm ci
#9 14.21 npm ERR! code ERESOLVE
""",
    ),
    Case(
        "pip-private-index",
        "install.log",
        """
Step 5/9 : RUN pip install --extra-index-url https://ci:<<!alnum 36>>@packages.northmart.io/simple -r requirements.txt
 ---> Running in <<hex 12>>
ERROR: No matching distribution found for northmart-core==4.2.0
""",
    ),
    Case(
        "fastlane-upload",
        "fastlane.log",
        """
[<<time %H:%M:%S>>]: --- Step: shell command ---
[<<time %H:%M:%S>>]: $ xcrun altool --upload-app -f Northmart.ipa -t ios -u releases@northmart.io -p <<!app_password>>
[<<time %H:%M:%S>>]: Error: The bundle version must be higher than the previously uploaded version.
""",
    ),
    Case(
        "xcode-script-exports",
        "xcodebuild.log",
        r"""
PhaseScriptExecution Upload\ dSYMs /Users/ci/Build/Script-<<upperhex 24>>.sh
    export SDKROOT\=iphoneos17.4
    export SENTRY_AUTH_TOKEN\=<<!hex 64>>
    export SWIFT_VERSION\=5.0
Command PhaseScriptExecution failed with a nonzero exit code
""",
    ),
    Case(
        "apksigner-password",
        "sign.log",
        """
+ zipalign -p 4 app-release-unsigned.apk app-release.apk
+ apksigner sign --ks upload.jks --ks-key-alias upload --ks-pass pass:<<!alnum 18>> app-release.apk
Failed to determine APK's minimum supported platform version
""",
    ),
    Case(
        "vercel-token-flag",
        "preview.log",
        """
> web@2.8.0 deploy:preview
> vercel deploy --prebuilt --scope northmart --token <<!alnum 24>>
Error: The Serverless Function "api/render" is 61.2mb which exceeds the maximum size limit of 50mb.
""",
    ),
    Case(
        "heroku-config-table",
        "heroku.txt",
        """
=== northmart-api Config Vars
RAILS_ENV:          production
SECRET_KEY_BASE:    <<!hex 128>>
WEB_CONCURRENCY:    3
""",
    ),
    Case(
        "sts-assume-role",
        "sts.json",
        """
{
    "Credentials": {
        "AccessKeyId": "<<aws_temporary_id>>",
        "SecretAccessKey": "<<!base64 30>>",
        "SessionToken": "<<!aws_session>>",
        "Expiration": "<<iso>>"
    }
}
""",
    ),
    Case(
        "aws-configure-prompt",
        "aws-setup.txt",
        """
$ aws configure --profile uploads
AWS Access Key ID [None]: <<aws_id>>
AWS Secret Access Key [None]: <<!base64 30>>
Default region name [None]: eu-north-1
""",
    ),
    Case(
        "gcloud-print-token",
        "gcloud.txt",
        """
$ gcloud config get project
northmart-prod
$ gcloud auth print-access-token
<<!google_access>>
""",
    ),
    Case(
        "az-service-principal",
        "az.txt",
        """
$ az ad sp create-for-rbac --name web-deploy --role Contributor
{
  "appId": "<<uuid>>",
  "displayName": "web-deploy",
  "password": "<<!azure_client>>",
  "tenant": "<<uuid>>"
}
""",
    ),
    Case(
        "vault-read-table",
        "vault.txt",
        """
$ vault read database/creds/orders-rw
Key                Value
---                -----
lease_id           database/creds/orders-rw/<<alnum 24>>
lease_duration     768h
password           <<!urlsafe 20>>
username           v-oidc-orders-<<alnum 20>>
""",
    ),
    Case(
        "ps-tunnel-arguments",
        "ps.txt",
        """
USER   PID %CPU %MEM COMMAND
app    812 97.0 14.2 node /srv/api/dist/main.js
app    840  0.3  0.8 /usr/bin/oauth2-proxy --provider=oidc --cookie-secret=<<!urlsafe 32>> --upstream=http://127.0.0.1:3000
""",
    ),
    Case(
        "powershell-env-table",
        "powershell-env.txt",
        """
Name                           Value
----                           -----
ASPNETCORE_ENVIRONMENT         Production
OCTOPUS_API_KEY                API-<<!upper 32>>
OS                             Windows_NT
""",
    ),
    Case(
        "sqlcmd-login",
        "sqlcmd.txt",
        r"""
C:\deploy>sqlcmd -S sql-prod.northmart.internal -d Loyalty -U loyalty_app -P "<<!password 18>>" -i 042_points.sql
Msg 2714, Level 16, State 6, Line 1
There is already an object named 'PointsLedger' in the database.
""",
    ),
    Case(
        "psql-api-key-rows",
        "query.txt",
        """
shop_prod=> select id, partner, api_key, active from partners where id = 31;
 id | partner  |                 api_key                  | active
----+----------+------------------------------------------+--------
 31 | Parcelio | <<!hex 40>> | t
(1 row)
""",
    ),
    Case(
        "git-diff-removed-key",
        "change.diff",
        """
diff --git a/src/mail.ts b/src/mail.ts
index <<hex 7>>..<<hex 7>> 100644
@@ -1,3 +1,3 @@
 import mail from '@sendgrid/mail';
-mail.setApiKey('<<!sendgrid>>');
+mail.setApiKey(process.env.SENDGRID_KEY);
""",
    ),
    Case(
        "helm-set-password",
        "helm.txt",
        """
$ helm upgrade --install cache ./charts/redis -n prod --set architecture=replication --set auth.password=<<!alnum 26>>
Error: UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress
""",
    ),
    Case(
        "kubectl-decode-secret",
        "kubectl.txt",
        """
$ kubectl -n prod get secret grafana -o jsonpath='{.data.admin-password}' | base64 -d; echo
<<!alnum 40>>
$ kubectl -n prod rollout restart deploy/grafana
""",
    ),
    Case(
        "bug-report-prose",
        "report.md",
        """
## Export returns 504

Happens on production only. I used our service account svc-reporting, the password is <<!password 16>> if you want to try it.
The request hangs for 60 s and then fails.
""",
    ),
    Case(
        "chat-handover-key",
        "thread.txt",
        """
[10:41] Ingrid: still getting 403 from your orders endpoint
[10:44] Tomas: we rotated last night. New production API key: `<<!alnum 36>>`
[10:52] Ingrid: that works, but now the totals are wrong
""",
    ),
)
