"""Credentials in application configs and source files."""

# The templates keep the line lengths of the files that they imitate.
# ruff: noqa: E501

from .case import Case

CASES = (
    Case(
        "dotenv-next-auth",
        ".env.production",
        """
NEXT_PUBLIC_SITE_URL=https://shop.northmart.io
NEXTAUTH_URL=https://shop.northmart.io
NEXTAUTH_SECRET=<<!base64 32>>
""",
    ),
    Case(
        "dotenv-laravel-key",
        ".env",
        """
APP_NAME=Northmart
APP_ENV=production
APP_KEY=base64:<<!base64 32>>
LOG_CHANNEL=stack
""",
    ),
    Case(
        "dotenv-prisma-url",
        "prisma.env",
        """
# Pooled connection for the API
DATABASE_URL="postgresql://shop_owner:<<!quoted_password 18>>@pooler.northmart.io:6543/shop?pgbouncer=true"
PRISMA_CLIENT_ENGINE_TYPE=library
""",
    ),
    Case(
        "dotenv-service-role",
        ".env.local",
        """
SUPABASE_URL=https://<<lower 20>>.supabase.co
SUPABASE_SERVICE_ROLE=<<!jwt HS256 service_role>>
PORT=3000
""",
    ),
    Case(
        "dotenv-commented-production",
        "local.env",
        """
MAIL_HOST=localhost
MAIL_PASS=
# production
# MAIL_HOST=smtp.northmart.io
# MAIL_PASS=<<!password 20>>
""",
    ),
    Case(
        "envrc-webhook-secret",
        ".envrc",
        """
use node 20
export BILLING_CURRENCY=nok
export STRIPE_WH=<<!stripe_webhook>>
""",
    ),
    Case(
        "django-secret-default",
        "production.py",
        """
DEBUG = False
ALLOWED_HOSTS = ["shop.northmart.io"]
SECRET_KEY = os.environ.get("DJANGO_SECRET_KEY", "<<!django_key>>")
""",
    ),
    Case(
        "rails-database-yaml",
        "database.yml",
        """
production:
  adapter: postgresql
  host: pg-prod.northmart.internal
  username: shop
  password: <<!passphrase>>
  pool: 10
""",
    ),
    Case(
        "rails-master-key",
        "master.key",
        """
<<!hex 32>>
""",
    ),
    Case(
        "spring-property-default",
        "application-prod.yml",
        """
server:
  port: 8080
security:
  jwt:
    issuer: northmart
    signing-key: ${JWT_SIGNING_KEY:<<!hex 64>>}
""",
    ),
    Case(
        "kafka-jaas",
        "client.properties",
        """
bootstrap.servers=kafka.northmart.io:9092
security.protocol=SASL_SSL
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='<<upper 16>>' password='<<!base64 48>>';
""",
    ),
    Case(
        "appsettings-sql-server",
        "appsettings.Production.json",
        """
{
  "ConnectionStrings": {
    "Loyalty": "Server=tcp:sql-prod.northmart.internal,1433;Database=Loyalty;Uid=loyalty;Pwd=<<!password 20>>;Encrypt=True"
  },
  "AllowedHosts": "*"
}
""",
    ),
    Case(
        "web-config-app-setting",
        "Web.config",
        """
<configuration>
  <appSettings>
    <add key="Environment" value="Production" />
    <add key="PaymentGateway:ClientSecret" value="<<!alnum 40>>" />
  </appSettings>
</configuration>
""",
    ),
    Case(
        "functions-storage-key",
        "local.settings.json",
        """
{
  "IsEncrypted": false,
  "Values": {
    "AzureWebJobsStorage": "DefaultEndpointsProtocol=https;AccountName=northmartprod;AccountKey=<<!base64 64>>;EndpointSuffix=core.windows.net"
  }
}
""",
    ),
    Case(
        "wordpress-define",
        "wp-config.php",
        """
<?php
define( 'DB_NAME', 'blog_prod' );
define( 'DB_USER', 'blog' );
define( 'DB_PASSWORD', '<<!password 22>>' );
$table_prefix = 'wp_';
""",
    ),
    Case(
        "symfony-mailer-dsn",
        "mailer.yaml",
        """
framework:
    mailer:
        dsn: 'mailgun+api://<<!mailgun>>:mg.northmart.io@default?region=eu'
""",
    ),
    Case(
        "maven-server",
        "settings.xml",
        """
<settings>
  <servers><server>
    <id>northmart-releases</id>
    <username>ci-publisher</username>
    <password><<!urlsafe 44>></password>
  </server></servers>
</settings>
""",
    ),
    Case(
        "tomcat-resource",
        "context.xml",
        """
<Context>
  <Resource name="jdbc/erp" auth="Container" type="javax.sql.DataSource"
            url="jdbc:oracle:thin:webshop/<<!alnum 18>>@//erp-prod.northmart.internal:1521/ERP" maxTotal="20"/>
</Context>
""",
    ),
    Case(
        "gradle-signing-config",
        "build.gradle",
        """
android {
    signingConfigs {
        release {
            storeFile file("upload.jks")
            storePassword "<<!password 16>>"
            keyAlias "upload"
        }
    }
}
""",
    ),
    Case(
        "gradle-download-token",
        "gradle.properties",
        """
org.gradle.jvmargs=-Xmx4g
android.useAndroidX=true
gpr.user=ingridh
gpr.key=<<!github>>
""",
    ),
    Case(
        "android-shared-preferences",
        "auth_prefs.xml",
        """
<?xml version='1.0' encoding='utf-8' standalone='yes' ?>
<map>
    <boolean name="onboarded" value="true" />
    <string name="refresh_token"><<!urlsafe 56>></string>
</map>
""",
    ),
    Case(
        "ios-property-list",
        "Config.plist",
        """
<plist version="1.0">
<dict>
    <key>BaseURL</key>
    <string>https://api.northmart.io</string>
    <key>ClientSecret</key>
    <string><<!hex 48>></string>
</dict>
</plist>
""",
    ),
    Case(
        "swift-constant",
        "Signer.swift",
        """
enum Signer {
    static let host = "api.northmart.io"
    private static let hmacSecret: String = "<<!base64 32>>"
}
""",
    ),
    Case(
        "apns-key",
        "AuthKey.p8",
        """
<<!key p256>>
""",
    ),
    Case(
        "service-account-json",
        "firebase-admin.json",
        r"""
{
  "type": "service_account",
  "project_id": "northmart-prod",
  "private_key_id": "<<hex 40>>",
  "private_key": "<<!key pkcs8 escaped>>\n",
  "client_email": "push@northmart-prod.iam.gserviceaccount.com"
}
""",
    ),
    Case(
        "google-authorized-user",
        "token.json",
        """
{"client_id": "<<digits 12>>-<<lower 32>>.apps.googleusercontent.com",
 "client_secret": "<<!google_client>>",
 "refresh_token": "<<!google_refresh>>",
 "type": "authorized_user"}
""",
    ),
    Case(
        "yarn-registry-token",
        ".yarnrc.yml",
        """
nodeLinker: node-modules
npmScopes:
  northmart:
    npmRegistryServer: "https://packages.northmart.io"
    npmAuthToken: "<<!uuid>>"
""",
    ),
    Case(
        "package-git-dependency",
        "package.json",
        """
{
  "name": "storefront",
  "dependencies": {
    "@northmart/ui": "git+https://<<!github_fine>>@github.com/northmart/ui.git#v4.1.0",
    "react": "^18.3.1"
  }
}
""",
    ),
    Case(
        "pm2-mongo-uri",
        "ecosystem.config.js",
        """
module.exports = { apps: [{
  name: 'reviews',
  script: 'dist/server.js',
  env_production: { MONGO: 'mongodb+srv://reviews:<<!alnum 16>>@prod.<<lower 5>>.mongodb.net/reviews?retryWrites=true' },
}] };
""",
    ),
    Case(
        "twilio-client-arguments",
        "send_sms.py",
        """
from twilio.rest import Client

client = Client("AC<<hex 32>>", "<<!hex 32>>")
client.messages.create(to=customer.phone, from_="Northmart", body="Your parcel is ready")
""",
    ),
    Case(
        "python-smtp-login",
        "report_mail.py",
        """
with smtplib.SMTP("smtp.northmart.io", 587) as server:
    server.starttls()
    server.login("reports@northmart.io", "<<!password 16>>")
    server.send_message(message)
""",
    ),
    Case(
        "notebook-hub-login",
        "embeddings.ipynb",
        r"""
{"cells": [{"cell_type": "code", "execution_count": 1, "id": "<<hex 8>>", "metadata": {}, "outputs": [],
  "source": ["from huggingface_hub import login\n", "login(\"<<!huggingface>>\")"]}],
 "nbformat": 4, "nbformat_minor": 5}
""",
    ),
    Case(
        "mcp-server-environment",
        "mcp.json",
        """
{"mcpServers": {"slack": {
  "command": "npx", "args": ["-y", "slack-mcp"],
  "env": {"SLACK_BOT_TOKEN": "<<!slack_bot>>", "SLACK_TEAM_ID": "T0<<upper 9>>"}
}}}
""",
    ),
    Case(
        "pgpass-entry",
        "pgpass.conf",
        """
# hostname:port:database:username:password
pg-prod.northmart.internal:5432:shop:readonly:<<!alnum 24>>
""",
    ),
    Case(
        "netrc-entry",
        "netrc.txt",
        """
machine artifacts.northmart.io
  login ios-build
  password <<!alnum 32>>
""",
    ),
    Case(
        "toml-search-key",
        "config.toml",
        """
[search]
url = "https://search.northmart.io"
master_key = "<<!urlsafe 43>>"
index = "products"
""",
    ),
)
