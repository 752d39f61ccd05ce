"""Real git, with none of the machine's own settings."""

import os
import subprocess

from tests.support import needs

needs_git = needs.need(needs.program("git"), "needs git")


def git(folder, *arguments, **options):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True, **options).stdout


def commit_all(folder, *flags):
    git(folder, "init", "-q")
    git(folder, "add", "--all", *flags)
    git(folder, "commit", "-q", "--allow-empty", "-m", "All")
