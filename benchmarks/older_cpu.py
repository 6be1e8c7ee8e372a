"""Have the libraries of this process see a CPU with AVX2 and nothing newer. Linux on x86-64 only.

ONNX Runtime has no setting for that. Linux can make a thread's `cpuid` instruction fault, and a
handler then gives the real answer without the newer features.
"""

import ctypes
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

binding.initialize_native_asmparser()
_LIBC = ctypes.CDLL(None)
_syscall = ctypes.CFUNCTYPE(*[ctypes.c_long] * 4)(("syscall", _LIBC))
_ARCH_PRCTL, _SET_CPUID, _SA_SIGINFO = 158, 0x1012, 4
_RBX, _RDX, _RAX, _RCX, _RIP = 16, 17, 18, 19, 21
"""Places among the words of a `ucontext_t`."""
_FEATURES_LEAF = 7
_AVX512_IN_EBX = sum(1 << bit for bit in (16, 17, 21, 26, 27, 28, 30, 31))


@intrinsic
def _cpuid(_: Any, leaf: Any, subleaf: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.LiteralStructType([word] * 4), [word] * 2)
        found = builder.asm(kind, "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}", args, True)
        registers = [builder.extract_value(found, index) for index in range(4)]
        return context.make_tuple(builder, signature.return_type, registers)

    return types.UniTuple(types.uint32, 4)(types.uint32, types.uint32), generate


@numba.cfunc(types.void(types.intc, types.voidptr, types.CPointer(types.uint64)))
def _answer(number: int, details: Any, context: Any) -> None:
    leaf, subleaf = np.uint32(context[_RAX]), np.uint32(context[_RCX])
    _syscall(_ARCH_PRCTL, _SET_CPUID, 1)
    eax, ebx, ecx, edx = _cpuid(leaf, subleaf)
    _syscall(_ARCH_PRCTL, _SET_CPUID, 0)
    if leaf == _FEATURES_LEAF:  # Its other words hold VNNI, AMX and later parts of AVX-512.
        eax, ebx, ecx, edx = 0, ebx & ~_AVX512_IN_EBX if subleaf == 0 else 0, 0, 0
    context[_RAX], context[_RBX], context[_RCX], context[_RDX] = eax, ebx, ecx, edx
    context[_RIP] += 2


@contextmanager
def as_if_haswell() -> Iterator[None]:
    """A library that first asks about the CPU in this block keeps the answer."""
    action = np.zeros(19, np.uint64)  # A `struct sigaction`: the handler, a mask, the flags.
    action[0], action[17] = _answer.address, _SA_SIGINFO
    _LIBC.sigaction(signal.SIGSEGV, action.ctypes, None)
    try:
        if _syscall(_ARCH_PRCTL, _SET_CPUID, 0):
            raise OSError("This machine cannot make cpuid fault.")
        yield
    finally:
        _syscall(_ARCH_PRCTL, _SET_CPUID, 1)
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
