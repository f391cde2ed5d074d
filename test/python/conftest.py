import pytest

pytest.register_assert_rewrite("support")

from support import Compiler, Interpreter  # noqa: E402


@pytest.fixture(scope="module", params=[Interpreter, Compiler], ids=["interpreted", "compiled"])
def backend(request):
    return request.param
