"""Fitting torch, Numba and the allocator to the machine for the length of a fit."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def has_fast_bf16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulated, it is slower than float32."""
    has = torch.cpu.get_capabilities()
    return bool(has.get("avx512_bf16") or has.get("amx_bf16"))


@cache
def _keep_freed_memory() -> None:
    """Without this glibc hands a step's buffers back, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)


@contextmanager
def configured(threads: int, seed: int) -> Iterator[None]:
    """Set the threads and torch's generator, and put the caller's back afterwards."""
    _keep_freed_memory()
    before = torch.get_num_threads(), numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        numba.set_num_threads(before[1])
        torch.set_num_threads(before[0])
