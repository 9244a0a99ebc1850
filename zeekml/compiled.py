"""How the loops over flows are compiled."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

WINDOW = 64
_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE: dict[str, Any] = {"forceinline": True, "_nrt": False}


def loop[Function: Callable[..., Any]](function: Function) -> Function:
    """A loop over a batch, which Python calls."""
    return _compiled(function, nogil=True)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a loop. It cannot make an array, since counting references to arrays would take much of its time."""
    return _compiled(function, **_INLINE)


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a loop in which the processor may multiply and add in one step."""
    return _compiled(function, fastmath={"contract"}, **_INLINE)


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    # numba's cache goes by the function's name and its own file, so an upgrade to another file would go unnoticed.
    function.__qualname__ += f"_{_source_digest(Path(function.__code__.co_filename))}"
    return cast(Function, njit(**_OPTIONS, **options)(function))


@cache
def _source_digest(path: Path) -> str:
    """Return one that changes with this file, and with any of zeekml's that it imports, however indirectly."""
    source = path.read_bytes()
    for module in re.findall(rb"(?m)^from zeekml\.([\w.]+) import", source):
        source += _source_digest(Path(__file__).parent / f"{module.decode().replace('.', '/')}.py").encode()
    return hashlib.sha256(source).hexdigest()[:12]


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """Have the processor start loading this memory. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.PointerType(ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return types.void(types.intp), generate


@intrinsic(prefer_literal=True)
def places_of(typing_context: Any, address: Any, byte: Any) -> Any:
    """Return a bit for each of the WINDOW bytes from this address on that equals a constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), WINDOW)
        window = builder.load(builder.inttoptr(arguments[0], ir.PointerType(kind)), align=1)
        wanted = ir.Constant(kind, [ir.IntType(8)(byte.literal_value)] * WINDOW)
        return builder.bitcast(builder.icmp_unsigned("==", window, wanted), ir.IntType(WINDOW))

    return (types.uint64(types.intp, byte), generate) if isinstance(byte, types.IntegerLiteral) else None


@inline
def prefetch_row(rows: Any, row: Any, size: int) -> None:
    """Start loading the row's first `size` bytes."""
    start = np.intp(rows.ctypes.data) + row * rows.strides[0]
    for offset in range(0, size + 56, 64):
        _prefetch(start + offset)  # type: ignore[call-arg]
