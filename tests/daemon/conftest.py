from tests.agents.conftest import fleet  # noqa: F401
