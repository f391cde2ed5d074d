"""The disk cache of compiled code. A miss always replaces the entry's file; a hit never does."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cel import _native


def run(value=1, place='"model.py":3:4', label="out", **options):
    text = f"""
    avop.buffer @out result label "{label}" bytes 8 : tensor<f64>
    func.func @fill(%i: index, %out: memref<1xf64>) {{
      %value = arith.constant {value}.0 : f64 loc({place})
      memref.store %value, %out[%i] : memref<1xf64>
      return
    }}
    avop.stream @evaluate {{
      avop.run @fill [0] [#avop.box<write @out at 0 sizes [8] strides [1]>]
    }}"""
    result = np.zeros(())
    _native.Program(text, **{"threads": 1, **options}).run([], [result])
    assert result == value


def entries(folder):
    return {path: path.stat().st_ino for path in folder.glob("llvmcache-*")}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CEL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("change", [{}, {"place": '"moved.py":30:1'}])
def test_hit(cache, change):
    run()
    before = entries(cache)
    run(**change)
    assert len(before) == 1
    assert entries(cache) == before


@pytest.mark.parametrize(
    "change", [{"value": 2}, {"threads": 2}, {"cpu": "x86-64"}, {"plan": False}]
)
def test_miss(cache, change):
    run()
    run(**change)
    assert len(entries(cache)) == 2


def test_a_string_that_looks_like_a_location_is_part_of_the_key(cache):
    run(label=r"loc(\"a\":1:1)")
    run(label=r"loc(\"a\":2:1)")
    assert len(entries(cache)) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:40],
        lambda data: data[:-1],
        lambda data: data + b"\0",
        lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:],
    ],
)
def test_a_damaged_entry_is_compiled_again(cache, damage):
    run()
    [path] = entries(cache)
    intact = path.read_bytes()
    path.write_bytes(damage(intact))
    run()
    assert path.read_bytes() == intact


def test_an_entry_under_the_wrong_name_is_not_used(cache):
    run(1)
    [first] = entries(cache)
    run(2)
    [second] = entries(cache).keys() - {first}
    first.replace(second)
    run(2)


def test_concurrent_writers_leave_one_whole_entry(cache):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, [1] * 6))
    before = entries(cache)
    run()
    assert len(before) == 1
    assert entries(cache) == before


def test_a_folder_that_cannot_be_made_is_harmless(cache):
    cache.write_text("a file")
    run()
    assert cache.read_text() == "a file"


def test_default_folder_and_turning_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CEL_CACHE_DIR", "")
    run()
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("CEL_CACHE_DIR")
    run()
    assert len(entries(tmp_path / "cel")) == 1


def test_pruning_removes_only_entries(cache):
    cache.mkdir()
    stale, huge, other = cache / "llvmcache-stale", cache / "llvmcache-huge", cache / "notes.txt"
    for path in [stale, huge, other]:
        path.touch()
    os.truncate(huge, 600 << 20)
    os.utime(stale, (0, 0))
    os.utime(other, (0, 0))
    run()
    assert not stale.exists()
    assert not huge.exists()
    assert other.exists()
