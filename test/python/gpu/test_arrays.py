"""Arrays pass to and from a GPU by DLPack, with no copy and in the order of the streams."""

import pickle

import numpy as np
import pytest

import cel
from cel._compile.devices import read_device
from cel._core.emit import Slot
from gpu import stand_in, tensors
from gpu.tensors import Tensor
from support import random

X = random((4, 6), np.complex64)


@pytest.fixture(scope="module")
def gpu():
    stand_in.load()
    return read_device("cuda")


def fit(gpu, value, like=X):
    return gpu.fit(Slot(like.shape, like.dtype, "variable 'x'"), value)


@pytest.mark.parametrize("dtype", "?fdFD")
@pytest.mark.parametrize("shape", [(), (5,), (2, 1, 3)])
def test_a_tensor_is_read_in_place_after_its_own_stream(gpu, dtype, shape):
    x = random(shape, dtype)
    tensor, before = Tensor(x), len(tensors.exports)
    array = fit(gpu, tensor, x)
    assert array._buffer.address == tensor.address
    assert len(tensors.exports) == before + 1
    np.testing.assert_array_equal(np.asarray(array), x, strict=True)
    del array
    assert len(tensors.exports) == before


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1:3],
        lambda x: x[::-1, 1::2],
        lambda x: x.real,
        lambda x: np.broadcast_to(x[1], (3, 6)),
        lambda x: x.view(np.int32),
        lambda x: x.view(np.float32).reshape(-1)[1:-1].view(np.complex64),
    ],
)
def test_other_layouts_and_types_are_converted(gpu, view):
    expected = view(X).astype(np.complex64)
    array = fit(gpu, Tensor(X, view), expected)
    assert array._buffer.address % 8 == 0
    np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


def test_a_tensor_that_does_not_fit_is_refused(gpu):
    with pytest.raises(cel.Error, match=r"'x' has shape \(4, 6\), but was given shape \(6, 4\)"):
        fit(gpu, Tensor(X.T))
    with pytest.raises(cel.Error, match="'x' is real, but was given complex"):
        fit(gpu, Tensor(X), X.real)
    with pytest.raises(cel.Error, match="'x' is on cuda:1, not on cuda:0"):
        fit(gpu, Tensor(X, device=1))


def test_the_cpu_takes_tensors_as_data_and_as_variables(gpu):
    x = cel.variable("x", X.shape, X.dtype)
    np.testing.assert_array_equal(cel.evaluate(x + Tensor(X), x=Tensor(X)), 2 * X)


def test_an_array_is_lent_in_place(gpu):
    array = gpu.copy(X)
    assert (array.device, array.__dlpack_device__()) == ("cuda:0", (2, 0))
    with tensors.borrowing(array) as lent:
        assert (lent.data, lent.device_type, lent.code, lent.bits) == (
            array._buffer.address,
            2,
            5,
            64,
        )
        assert (lent.shape[:2], lent.strides[:2]) == ([4, 6], [6, 1])
    with tensors.borrowing(array, copy=True) as lent:
        assert lent.data != array._buffer.address
    assert "dltensor_versioned" in repr(array.__dlpack__(max_version=(1, 0)))
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)), X)


def test_memory_is_not_reused_while_a_borrower_still_reads_it(gpu):
    array, target = gpu.copy(X), Tensor(0 * X)
    with tensors.borrowing(array) as lent:
        del array
        address = lent.data
        tensors.queue_copy(target.address, address, X.nbytes)
    assert gpu.copy(-X)._buffer.address == address
    np.testing.assert_array_equal(target.numpy(), X)


def test_a_borrowers_writes_are_awaited(gpu):
    array = gpu.copy(X)
    with tensors.borrowing(array) as lent:
        tensors.queue_copy(lent.data, Tensor(2 * X).address, X.nbytes)
        np.testing.assert_array_equal(np.asarray(array), 2 * X)
        tensors.queue_copy(lent.data, Tensor(3 * X).address, X.nbytes)
    np.testing.assert_array_equal(np.asarray(array), 3 * X)
