"""Secrets for tests. They are put together here, so that no scanner takes a test for a leak."""

GITHUB_TOKEN = "ghp_" + "Zq8vK2mP7xW4nR9tB3cY6dF1gH5jL0sAe7Uw"
OTHER_GITHUB_TOKEN = "ghp_" + "wU7eAs0Lj5Hg1Fd6Yc3Bt9Rn4Wx7Pm2Kv8qZ"
_KEY_LINE = "MIIEowIBAAKCAQEAq8vK2mP7xW4nR9tB3cY6dF1gH5jL0sAe7UwwU7eAs0Lj5Hg1\n"
PRIVATE_KEY = f"-----BEGIN RSA {'PRIVATE'} KEY-----\n{_KEY_LINE * 4}-----END RSA {'PRIVATE'} KEY-----\n"
# What Claude Code sets for the commands that it runs.
AS_AGENT = {"CLAUDECODE": "1"}
