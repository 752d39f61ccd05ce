from tests.agents.conftest import fleet  # noqa: F401
from tests.agents.test_openai_runner import model  # noqa: F401
