from tests.analysis.conftest import vftui  # noqa: F401
