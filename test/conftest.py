import os

import pytest

# Tests of sizes and plans must not depend on this machine's caches.
os.environ.setdefault("CEL_CPU", ",cache=1024")


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache of compiled code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CEL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
