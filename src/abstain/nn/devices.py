"""Where the arithmetic runs, and its random state."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from abstain.errors import InputError

DeviceLike = str | torch.device | None
CPU = torch.device("cpu")


def choose_device(name: DeviceLike = None) -> torch.device:
    """The named device, or else the first of CUDA, MPS and the CPU that there is."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(name)!r} cannot be used here. Choose cpu, cuda, cuda:N or mps, "
            "or leave the choice to abstain."
        ) from error


def device_of(module: torch.nn.Module) -> torch.device | None:
    """Where a module expects its input; None if it holds no tensor."""
    return next((tensor.device for tensor in itertools.chain(module.parameters(), module.buffers())), None)


def mixed_precision(device: torch.device) -> torch.dtype | None:
    """The type to train in on this device; None for plain float32."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


@contextmanager
def full_precision_convolutions() -> Iterator[None]:
    """cuDNN rounds inputs to TF32 by default, whose spacing near 1 is wider than a usual perturbation."""
    allowed = False
    with suppress(RuntimeError):  # Raised where the caller has chosen a precision for each operation.
        allowed = torch.backends.cudnn.allow_tf32
    try:
        if allowed:
            torch.backends.cudnn.allow_tf32 = False
        yield
    finally:
        if allowed:
            torch.backends.cudnn.allow_tf32 = True


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the CPU's and this device's generators, and give the caller's random state back afterwards."""
    accelerated = device.type in ("cuda", "mps")
    with torch.random.fork_rng([device] if accelerated else [], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
