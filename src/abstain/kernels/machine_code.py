"""The compiled loops of this process, and their cache on disk.

Numba's own cache is not used. Reading it means starting Numba, which takes longer than a whole `abstain fit`;
it notices changes to one source file only; and it fails if no folder can be written. Here Numba runs only to
compile, and LLVM alone loads the object code.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

_ENTRY = "abstain_loop"
_DIGEST_BYTES = 32
_SOURCES = Path(__file__).parent
_NEVER_COMPILED = ("__init__", "scans", "softmax", "threads")
_POINTER, _WHOLE, _REAL = ctypes.c_void_p, ctypes.c_int64, ctypes.c_double
# A call through CFUNCTYPE releases the GIL.
_LOOP = ctypes.CFUNCTYPE(
    None, _POINTER, _WHOLE, _WHOLE, _POINTER, _WHOLE, _WHOLE, _REAL, _REAL, _POINTER, _WHOLE
)

# Each engine owns the memory of its function.
_loaded: dict[tuple[str, bool], tuple[Callable[..., None], Any]] = {}
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked in mid-compile would inherit Numba's and LLVM's locks, held by a thread that it lacks.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def loop_for(dtype: str, probabilities: bool) -> Callable[..., None]:
    """The function in loop.py for this input: from memory, else from disk, else compiled now."""
    key = (dtype, probabilities)
    if key not in _loaded:
        with _loading:
            if key not in _loaded:
                _loaded[key] = _link(_object_code(dtype, probabilities))
    return _loaded[key][0]


def _object_code(dtype: str, probabilities: bool) -> bytes:
    name = f"{dtype}-{'probabilities' if probabilities else 'logits'}-{_fingerprint()}.code"
    code = _read(name)
    if code is None:
        code, stands_alone = _compile(dtype, probabilities)
        if stands_alone:
            _write(name, code)
    return code


@functools.cache
def _host() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system.
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, cpu, features = _host()
    relocation = "static" if triple.startswith("x86") else "pic" if triple.startswith("p") else "default"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


@functools.cache
def _fingerprint() -> str:
    """Changes with anything that could change the code, so machines and versions can share a folder."""
    import llvmlite

    digest = hashlib.sha256(repr((llvmlite.__version__, _host())).encode())
    for source in sorted(_SOURCES.glob("*.py*")):
        if source.stem not in _NEVER_COMPILED:
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _folders() -> list[Path]:
    """Where code is kept, in order of preference. Never a shared temporary folder: this code gets run."""
    if chosen := os.environ.get("ABSTAIN_CACHE_DIR"):
        return [Path(chosen)]
    home = (
        os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    )
    return [_SOURCES / "__pycache__", *([Path(home, "abstain")] if os.path.isabs(home) else [])]


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            code = stored[_DIGEST_BYTES:]
            if stored[:_DIGEST_BYTES] == hashlib.sha256(code).digest():
                return code
    return None


def _write(name: str, code: bytes) -> None:
    """Keep the code if any folder takes it. Its digest exposes a file that is damaged or half written."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(hashlib.sha256(code).digest() + code)
            return


def _compile(dtype: str, probabilities: bool) -> tuple[bytes, bool]:
    """The loop's object code, and whether it stands alone: calls nothing that only Numba provides."""
    import llvmlite.binding as llvm

    from abstain.kernels.loop import compile_loop

    compiled = compile_loop(dtype, probabilities)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    # With all but the entry private, LLVM sees that nothing raises, and drops the calls to the interpreter.
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = _ENTRY
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    machine = _target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    needed = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    return machine.emit_object(module), all(name.startswith("llvm.") for name in needed)


def _link(code: bytes) -> tuple[Callable[..., None], Any]:
    import llvmlite.binding as llvm

    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _LOOP(engine.get_function_address(_ENTRY)), engine
