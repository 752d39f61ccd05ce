"""A real agent program at work in a repository, against a scripted model. Run with: uv run pytest -m agents"""

import pytest

from tests.real_clients import isolation
from tests.support import needs

pytestmark = [pytest.mark.agents, pytest.mark.timeout(600), needs.root]


@needs.need(needs.program("claude"), "needs claude")
def test_real_claude_gets_a_log_changes_its_own_worktree_and_returns_a_file():
    result = isolation.run("real_work", "claude", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-9000:]
