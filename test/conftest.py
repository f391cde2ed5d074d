import pytest


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CEL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
