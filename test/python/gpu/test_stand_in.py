"""The stand-in driver computes what the host does, and catches the faults planted for it."""

import ctypes
import re
import subprocess
from ctypes import byref, c_uint64

import numpy as np
import pytest

from gpu import stand_in
from support import ROOT, random

INPUTS = ROOT / "test/gpu/Inputs"
CLANG = ["clang++-22", "-std=c++20", "-fwrapv", "-ffp-contract=off"]
BLOCKS, THREADS = 2, 64
X = random(BLOCKS * THREADS, np.float32)


class DriverError(Exception):
    pass


def call(name, *arguments):
    """Integers are passed as 64 bits, and arrays by their address."""
    words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
    code = getattr(stand_in.load(), name)(
        *(c_uint64(w) if isinstance(w, int) else w for w in words)
    )
    if code:
        raise DriverError(f"{code}: {stand_in.last_error()}")


def create(name, *arguments):
    handle = c_uint64()
    call(name, byref(handle), *arguments)
    return handle.value


def upload(array):
    address = create("cuMemAlloc_v2", array.nbytes)
    call("cuMemcpyHtoD_v2", address, array, array.nbytes)
    return address


def download(address, count, dtype=np.float32):
    array = np.empty(count, dtype)
    call("cuMemcpyDtoH_v2", array, address, array.nbytes)
    return array


def pointers_to(words):
    return np.array([words.ctypes.data + 8 * i for i in range(len(words))], np.uint64)


def launch(module, name, *arguments, blocks=BLOCKS, threads=THREADS, shared=4 * THREADS, stream=0):
    function = create("cuModuleGetFunction", module, name.encode())
    words = np.array(arguments, np.uint64)
    shape = (blocks, 1, 1, threads, 1, 1, shared)
    call("cuLaunchKernel", function, *shape, stream, pointers_to(words), 0)


def to_ptx(name, target="sm_75", level="-O3"):
    device = ["--cuda-device-only", f"--cuda-gpu-arch={target}", "--cuda-feature=+ptx86"]
    alone = ["-nocudainc", "-nocudalib", "--cuda-path=/dev/null"]
    return subprocess.check_output([*CLANG, level, *device, *alone, "-S", INPUTS / name, "-o-"])


@pytest.fixture(scope="module", autouse=True)
def context():
    call("cuInit", 0)
    call("cuCtxPushCurrent_v2", create("cuDevicePrimaryCtxRetain", 0))
    yield
    call("cuCtxPopCurrent_v2", 0)


@pytest.fixture(autouse=True)
def no_fault_is_left():
    yield
    stand_in.clear_fault()


@pytest.fixture(scope="module")
def blocks(context):
    return create("cuModuleLoadData", to_ptx("blocks.cu"))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "scalar.so"
    source = ["-xc++", INPUTS / "scalar.cu"]
    subprocess.run([*CLANG, "-shared", "-fPIC", *source, "-o", library], check=True)
    return ctypes.CDLL(str(library))


def operands(kind):
    """Three arrays that hold all triples of some edge cases, and random values of every size."""
    dtype = np.dtype({"U": "uint", "S": "int", "F": "float"}[kind[0]] + kind[1:])
    rng = np.random.default_rng(0)
    if dtype.kind == "f":
        edges = [0.0, -0.0, 0.5, -2.5, np.finfo(dtype).tiny / 4, np.inf, -np.inf, np.nan]
        others = rng.standard_normal((3, 488)) * 2.0 ** rng.integers(-8, 70, (3, 488))
    else:
        info = np.iinfo(dtype)
        edges = [0, 1, 7, info.bits, info.min, info.max, info.max // 2, -1 if info.min else 2]
        others = rng.integers(info.min, info.max, (3, 488), dtype)
        others >>= rng.integers(0, info.bits, (3, 488), dtype)
    triples = np.reshape(np.meshgrid(*[np.array(edges, dtype)] * 3), (3, -1))
    return list(np.hstack([triples, others.astype(dtype)]))


@pytest.mark.parametrize("target, level", [("sm_75", "-O2"), ("sm_90", "-O3"), ("sm_100", "-O3")])
def test_scalar_code_gives_the_bits_that_the_host_gives(host, monkeypatch, target, level):
    monkeypatch.setenv("STAND_IN_CAPABILITY", target[3:])
    ptx = to_ptx("scalar.cu", target, level)
    module = create("cuModuleLoadData", ptx)
    names = re.findall(r"\.entry (\w+)", ptx.decode())
    assert len(names) > 200
    wrong = []
    for name in names:
        arrays = operands(name.rpartition("_")[2])
        n = len(arrays[0])
        expected = np.empty(n, np.uint64)
        host[name](*(c_uint64(a.ctypes.data) for a in [*arrays, expected]), c_uint64(n))
        out = create("cuMemAlloc_v2", 8 * n)
        launch(module, name, *map(upload, arrays), out, n, blocks=10, threads=112)
        if (download(out, n, np.uint64) != expected).any():
            wrong.append(name)
    assert not wrong


def evaluate(statement, a, b=0, c=0):
    """Runs one statement on the words %a, %b and %c, or their low halves %x, %y and %z."""
    ptx = f"""
    .version 8.0 .target sm_75 .address_size 64
    .entry k(.param .u64 out, .param .u64 a, .param .u64 b, .param .u64 c) {{
      .reg .b64 %out, %a, %b, %c, %d; .reg .b32 %x, %y, %z; .reg .pred %p;
      ld.param.b64 %out, [out]; ld.param.b64 %a, [a]; ld.param.b64 %b, [b]; ld.param.b64 %c, [c];
      cvt.u32.u64 %x, %a; cvt.u32.u64 %y, %b; cvt.u32.u64 %z, %c;
      {statement}; st.global.b32 [%out], %x; ret;
    }}"""
    out = create("cuMemAlloc_v2", 4)
    launch(create("cuModuleLoadData", ptx.encode()), "k", out, a, b, c, blocks=1, threads=1)
    return download(out, 1, np.uint32)[0]


ONE, NAN, HUGE = 0x3F800000, 0x7FC00000, 0x7F000000


@pytest.mark.parametrize(
    "statement, arguments, expected",
    [
        ("add.rp.f32 %x, %x, %y", (ONE, 1), ONE + 1),
        ("sub.rz.f32 %x, %x, %y", (ONE, 1), ONE - 1),
        ("cvt.rm.f32.u32 %x, %x", (2**25 - 1,), 0x4BFFFFFF),
        ("cvt.rzi.s32.f32 %x, %x", (HUGE,), 2**31 - 1),
        ("cvt.rzi.s32.f32 %x, %x", (NAN,), 0),
        ("cvt.sat.f32.f32 %x, %x", (HUGE,), ONE),
        ("cvt.sat.u8.s32 %x, %x", (300,), 255),
        ("bfi.b32 %x, %x, %y, 8, 4", (0xAB, 0xFFFF), 0xFBFF),
        ("bfe.s32 %x, %x, 28, 8", (0x80000000,), 0xFFFFFFF8),
        ("prmt.b32 %x, %x, %y, 0x49U", (0x8000, 0x12), 0x12FF),
        ("lop3.b32 %x, %x, %y, %z, 0xCA", (0xF0, 0xAA, 0x55), 0xA5),
        ("shf.l.clamp.b32 %x, %x, %y, 40", (1, 2), 1),
        ("shl.b32 %x, %x, 32", (1,), 0),
        ("testp.subnormal.f32 %p, %x; selp.b32 %x, 5, 6, %p", (1,), 5),
        ("setp.eq.b32 %p, %x, 1; @!%p mov.b32 %x, 9", (1,), 1),
        ("add.rn.f32x2 %d, %a, %b; mov.b64 {_, %x}, %d", (ONE << 32, ONE << 32), 0x40000000),
    ],
)
def test_instructions_that_c_does_not_reach(statement, arguments, expected):
    assert evaluate(statement, *arguments) == expected


@pytest.mark.parametrize(
    "statement, message",
    [
        ("sin.approx.f32 %x, %x", "218: line 7: unsupported instruction sin.approx.f32"),
        ("add.ftz.f32 %x, %x, %y", "unsupported instruction add.ftz.f32"),
        ("atom.global.add.u32 %x, [%out], 1", "unsupported instruction atom.global.add.u32"),
        ("mov.u32 %x, %clock", "unknown operand %clock"),
        ("call.uni sinf, ()", "a call of the undefined function sinf"),
        ("div.u32 %x, %x, %y", "719: kernel k, line 7, block 0, thread 0: an integer division by"),
        ("ld.shared.b32 %x, [%out]", "700: .* out of bounds"),
        ("ld.global.b32 %x, [%a+8]", "700: .* an address in no allocation"),
        ("st.global.b32 [%out], 1; ld.global.nc.b32 %x, [%out]", "a non-coherent read"),
    ],
)
def test_bad_statements_are_named(statement, message):
    with pytest.raises(DriverError, match=message):
        evaluate(statement, 0)


def run(module, name, fault=0, count=X.size, dtype=np.float32, **options):
    y = create("cuMemAlloc_v2", count * np.dtype(dtype).itemsize)
    launch(module, name, upload(X), y, fault, **options)
    return download(y, count, dtype)


def test_threads_share_memory(blocks):
    rows = X.reshape(BLOCKS, THREADS)
    assert (run(blocks, "reverse") == np.roll(rows[:, ::-1], -1, 1).ravel()).all()
    assert (run(blocks, "swap") == X.reshape(-1, 2)[:, ::-1].ravel()).all()
    assert (run(blocks, "mask", dtype=bool) == (X > 0)).all()
    assert (run(blocks, "overwrite") == X[0]).all()
    assert (run(blocks, "recall") == X + np.arange(X.size, dtype=np.float32) % 8).all()


def test_a_byte_that_many_threads_read_is_fetched_once(blocks):
    with stand_in.counting() as counts:
        run(blocks, "overwrite")
    assert (counts["global_bytes"], counts["distinct_bytes"]) == (2 * X.nbytes, X.nbytes + 4)


def test_shuffles(blocks):
    total, down, up, fifth = run(blocks, "shuffle", count=4 * X.size).reshape(-1, 32, 4).T
    warps, lane = X.reshape(-1, 32).T, np.arange(32)
    np.testing.assert_allclose(total, np.broadcast_to(warps.sum(0), warps.shape), atol=1e-5)
    assert (down == warps[np.where(lane < 29, lane + 3, lane)]).all()
    assert (up == warps[np.where(lane >= 2, lane - 2, lane)]).all()
    assert (fifth == warps[lane // 8 * 8 + 5]).all()


@pytest.mark.parametrize(
    "name, fault, message",
    [
        ("reverse", 1, "block 0, thread 23: a read of unwritten memory"),
        ("reverse", 2, "700: .* thread 63: out of bounds"),
        ("reverse", 3, "700: .* block 1, thread 63: out of bounds: 4 bytes at 512 of 512"),
        ("reverse", 4, "thread 1: a race with a write by thread 0"),
        ("reverse", 5, "a barrier that 1 of 64 threads miss"),
        ("reverse", 6, "a race with a read by thread 63|a race with a write by thread 31"),
        ("reverse", 7, "a race with a write by another block"),
        ("reverse", 8, "716: .* a misaligned access"),
        ("reverse", 9, r"719: kernel reverse, line \d+, block 0, thread 0: a trap"),
        ("mask", 1, "a copy of unwritten memory"),
        ("mask", 2, "thread 7: a race with a write by thread 6"),
        ("overwrite", 1, "a race with a read by another block"),
        ("shuffle", 1, "that some lanes of the warp miss"),
        ("swap", 1, "thread 0: a race with a write by thread 1"),
        ("swap", 2, "thread 32: a race with a write by thread 0"),
        ("recall", 1, "block 1, thread 7: a read of unwritten memory"),
    ],
)
def test_planted_faults_are_caught(blocks, name, fault, message):
    count = X.size * (4 if name == "shuffle" else 1)
    with pytest.raises(DriverError, match=message):
        run(blocks, name, fault, count, bool if name == "mask" else np.float32)
    with pytest.raises(DriverError, match=message):
        create("cuMemAlloc_v2", 1)


def test_launches_keep_to_the_limits(blocks, monkeypatch):
    for limit in ({"threads": 1025}, {"blocks": 0}, {"shared": 48 << 10}):
        with pytest.raises(DriverError, match=r"^1: kernel reverse"):
            run(blocks, "reverse", **limit)
    monkeypatch.setenv("STAND_IN_SHARED_BYTES", "65536")
    function = create("cuModuleGetFunction", blocks, b"swap")
    call("cuFuncSetAttribute", function, 8, 65536)
    with pytest.raises(DriverError, match="more shared memory than the device has"):
        call("cuFuncSetAttribute", function, 8, 65537)


@pytest.mark.parametrize(
    "name, value, step, code",
    [
        ("DEVICES", "0", lambda: call("cuInit", 0), 100),
        ("INIT_RESULT", "34", lambda: call("cuInit", 0), 34),
        ("MEMORY_BYTES", "100", lambda: upload(X), 2),
        ("DRIVER_VERSION", "11080", lambda: evaluate("mov.b32 %x, 0", 0), 222),
        ("CAPABILITY", "70", lambda: evaluate("mov.b32 %x, 0", 0), 218),
    ],
)
def test_the_environment_sets_the_device(monkeypatch, name, value, step, code):
    monkeypatch.setenv(f"STAND_IN_{name}", value)
    with pytest.raises(DriverError, match=f"^{code}: "):
        step()


def test_freed_memory_cannot_be_used(blocks):
    x = upload(X)
    call("cuMemFree_v2", x)
    launch(blocks, "swap", x, upload(X), 0)
    with pytest.raises(DriverError, match="an address in no allocation"):
        call("cuCtxSynchronize")


@pytest.mark.parametrize("blocking, waits", [(False, False), (False, True), (True, False)])
def test_a_missing_wait_gives_stale_values(blocks, blocking, waits):
    x, y = upload(X), upload(np.zeros_like(X))
    call("cuCtxSynchronize")
    stream, event = create("cuStreamCreate", int(not blocking)), create("cuEventCreate", 0)
    launch(blocks, "overwrite", x, y, 0, stream=stream)
    call("cuEventRecord", event, stream)
    if waits:
        call("cuStreamWaitEvent", 0, event, 0)
    assert (download(y, X.size) == (X[0] if blocking or waits else 0)).all()


@pytest.mark.parametrize("chained", [False, True])
def test_a_graph_keeps_only_the_order_that_it_was_given(blocks, chained):
    x, y, z = upload(X), upload(np.zeros_like(X)), upload(X)
    graph, nodes = create("cuGraphCreate", 0), []
    function = create("cuModuleGetFunction", blocks, b"swap")
    for arguments in ((x, y, 0), (y, z, 0)):
        words = np.array(arguments, np.uint64)
        pointers = pointers_to(words)
        shape = np.array([BLOCKS, 1, 1, THREADS, 1, 1, 4 * THREADS, 0], np.uint32).view(np.uint64)
        request = np.array([function, *shape, pointers.ctypes.data, 0], np.uint64)
        earlier = np.array(nodes if chained else [], np.uint64)
        nodes.append(create("cuGraphAddKernelNode", graph, earlier, len(earlier), request))
    with stand_in.counting() as counts:
        call("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, 0), 0)
        assert (download(z, X.size) == (X if chained else 0)).all()
    assert (counts["graph_launches"], counts["launches"], counts["to_host_copies"]) == (1, 2, 1)
    assert counts["global_bytes"] == counts["shared_bytes"] == 4 * X.nbytes
