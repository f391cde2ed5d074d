import signal

import pytest

# A shell starts its background jobs with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("support")

from support import Compiler, Interpreter  # noqa: E402


@pytest.fixture(scope="module", params=[Interpreter, Compiler], ids=["interpreted", "compiled"])
def backend(request):
    return request.param
