"""Credentials in container, cluster, cloud and server files."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from .case import Case

CASES = (
    Case(
        "compose-environment-list",
        "docker-compose.prod.yml",
        """
services:
  storage:
    image: minio/minio
    environment:
      - MINIO_ROOT_USER=northmart
      - MINIO_ROOT_PASSWORD=<<!alnum 28>>
""",
    ),
    Case(
        "docker-inspect-environment",
        "inspect.json",
        """
[{"Id": "<<hex 64>>", "State": {"Status": "exited", "ExitCode": 137},
  "Config": {"Env": ["DD_SITE=datadoghq.eu", "DD_API_KEY=<<!hex 32>>", "PATH=/usr/local/bin:/usr/bin"]}}]
""",
    ),
    Case(
        "docker-auths",
        "config.json",
        """
{
  "auths": {"images.northmart.io": {"auth": "<<!basic robot-deploy 32>>"}},
  "currentContext": "default"
}
""",
    ),
    Case(
        "dockerfile-licence",
        "Dockerfile",
        """
FROM eclipse-temurin:21-jre
ENV NEW_RELIC_APP_NAME billing
ENV NEW_RELIC_LICENSE_KEY <<!hex 36>>NRAL
COPY target/billing.jar /app/
""",
    ),
    Case(
        "kubernetes-secret-data",
        "secret.yaml",
        """
apiVersion: v1
kind: Secret
metadata:
  name: checkout
  namespace: prod
type: Opaque
data:
  db-user: Y2hlY2tvdXQ=
  db-pass: <<!encoded_password 20>>
""",
    ),
    Case(
        "kubernetes-name-value",
        "deployment.yaml",
        """
      containers:
        - name: api
          image: images.northmart.io/api:4.12.0
          env:
            - name: LOG_LEVEL
              value: info
            - name: SESSION_SECRET
              value: "<<!hex 48>>"
""",
    ),
    Case(
        "kubectl-describe-environment",
        "describe.txt",
        """
    State:          Waiting
      Reason:       CrashLoopBackOff
    Environment:
      ALGOLIA_APP_ID:     <<upper 10>>
      ALGOLIA_ADMIN_KEY:  <<!hex 32>>
    Mounts:               <none>
""",
    ),
    Case(
        "kubeconfig-client-key",
        "kubeconfig.yaml",
        """
apiVersion: v1
kind: Config
current-context: prod
users:
- name: prod-admin
  user:
    client-key-data: <<!key rsa base64>>
""",
    ),
    Case(
        "helm-values-deploy-key",
        "values-prod.yaml",
        """
repositories:
  platform:
    url: git@git.northmart.io:ops/platform.git
    sshPrivateKey: |
      <<!key openssh 6>>
""",
    ),
    Case(
        "terraform-state-password",
        "terraform.tfstate",
        """
{"version": 4, "lineage": "<<uuid>>", "resources": [
  {"mode": "managed", "type": "random_password", "name": "db", "instances": [
    {"attributes": {"id": "none", "length": 24, "result": "<<!password 24>>", "special": true}}]}]}
""",
    ),
    Case(
        "terraform-variables",
        "prod.tfvars",
        """
region       = "fsn1"
node_count   = 3
hcloud_token = "<<!alnum 64>>"
""",
    ),
    Case(
        "terraform-plan-change",
        "plan.txt",
        """
  # aws_lambda_function.tickets will be updated in-place
      ~ environment {
          ~ variables = {
              + "JIRA_PAT" = "<<!atlassian>>"
            }
        }
Plan: 0 to add, 1 to change, 0 to destroy.
""",
    ),
    Case(
        "cloudformation-parameters",
        "parameters.json",
        """
[
  {"ParameterKey": "Stage", "ParameterValue": "prod"},
  {"ParameterKey": "DBMasterPassword", "ParameterValue": "<<!alnum 30>>"}
]
""",
    ),
    Case(
        "ansible-inventory",
        "hosts.ini",
        """
[web]
web-01 ansible_host=<<ip>> ansible_user=deploy ansible_become_pass=<<!password 18>>
[web:vars]
stage=production
""",
    ),
    Case(
        "systemd-environment",
        "api.service",
        """
[Service]
User=api
Environment="NODE_ENV=production" "ENCRYPTION_KEY=<<!hex 64>>"
ExecStart=/usr/bin/node /srv/api/main.js
""",
    ),
    Case(
        "nginx-upstream-header",
        "site.conf",
        """
location /prerender/ {
    proxy_set_header Host $host;
    proxy_set_header X-Prerender-Token <<!alnum 20>>;
    proxy_pass http://prerender;
}
""",
    ),
    Case(
        "redis-requirepass",
        "redis.conf",
        """
bind 0.0.0.0
maxmemory 4gb
requirepass <<!base64 36>>
appendonly yes
""",
    ),
    Case(
        "wireguard-peer",
        "wg0.conf",
        """
[Interface]
Address = <<ip>>/32
PrivateKey = <<!base64 32>>

[Peer]
PublicKey = <<base64 32>>
Endpoint = vpn.northmart.io:51820
""",
    ),
    Case(
        "alertmanager-routing-key",
        "alertmanager.yml",
        """
receivers:
  - name: on-call
    pagerduty_configs:
      - routing_key: <<!hex 32>>
        severity: critical
""",
    ),
    Case(
        "collector-exporter-header",
        "otel-collector.yaml",
        """
exporters:
  otlp:
    endpoint: api.honeycomb.io:443
    headers:
      x-honeycomb-team: <<!alnum 22>>
""",
    ),
    Case(
        "crontab-signed-url",
        "crontab.txt",
        """
MAILTO=ops@northmart.io
15 2 * * * azcopy sync /var/backups "https://northmartprod.blob.core.windows.net/backups?sv=2022-11-02&sp=racwdl&se=2031-01-01T00:00:00Z&sr=c&sig=<<!quoted_base64 32>>"
""",
    ),
    Case(
        "runner-config",
        "runner.toml",
        """
concurrent = 4
[[runners]]
  name = "android-builder"
  token = "<<!gitlab_runner>>"
  executor = "docker"
""",
    ),
    Case(
        "support-bundle-vault",
        "support-bundle.tar.gz",
        """
==> bundle/uptime.txt <==
 10:14:02 up 41 days,  load average: 7.12, 6.80, 6.02
==> bundle/etc/default/orders <==
VAULT_ADDR=https://vault.northmart.internal:8200
VAULT_TOKEN=<<!vault>>
""",
    ),
)
