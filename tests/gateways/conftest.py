from tests.fleet.conftest import fleet  # noqa: F401
