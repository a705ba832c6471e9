"""Whether this process runs the encoders on a GPU. A machine without one never imports PyTorch for that."""

import ctypes
import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tfr_dist.errors import InputError, RefusedError, TFRWarning

DEVICES = ("auto", "cpu", "cuda")
SETTING, VISIBLE = "TFR_DEVICE", "CUDA_VISIBLE_DEVICES"
RESOURCE = "GPU"  # which a Dask worker with a card declares
CARD = "cuda"  # to PyTorch, the first that this process sees
EXTRA = "pip install 'tfr_dist[gpu]', or '.[gpu]' in a clone"


def requested_device() -> str:
    return _checked(SETTING, os.environ.get(SETTING) or "auto")


def _checked(name: str, device: str) -> str:
    if device not in DEVICES:
        raise InputError(f"{name} must be one of {', '.join(DEVICES)}, not {device!r}.")
    return device


@contextmanager
def using_device(device: str) -> Iterator[None]:
    """Choose where the sentence encoders run, for all of this process's threads, until the block ends.

    Outside such a block the variable TFR_DEVICE chooses, and without it "auto". No model records the device.
    With a Dask client, the GPUs are those of the workers that declare the resource "GPU".

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        "auto" uses an NVIDIA GPU if there is one and the extra "gpu" is installed. With "cuda", an encoder
        that finds none raises a `ResourceError`.

    Examples
    --------
    >>> from tfr_dist import TFR, using_device
    >>> texts = ["refund my invoice", "wrong invoice", "parcel is late", "lost parcel"]
    >>> with using_device("cpu"):
    ...     model = TFR(n_neighbors=1).fit(texts, ["bill", "bill", "post", "post"], ["invoice", "parcel"])
    >>> len(model.transduction_)
    2
    """
    before = os.environ.get(SETTING)
    os.environ[SETTING] = _checked("`device`", device)
    try:
        yield
    finally:
        os.environ.pop(SETTING, None)
        if before is not None:
            os.environ[SETTING] = before


@cache
def count_cards() -> int:
    """NVIDIA's driver heeds CUDA_VISIBLE_DEVICES, and takes none of a card's memory to answer."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    has_failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if has_failed else count.value


def missing_software() -> str | None:
    torch = find_spec("torch")
    if not (torch and torch.origin and find_spec("transformers")):
        return f"PyTorch or transformers is missing: {EXTRA}."
    # This is `torch.version`, without the seconds that the import takes.
    if not runpy.run_path(str(Path(torch.origin).with_name("version.py"))).get("cuda"):
        return "This PyTorch was built without CUDA. Install a build with it, as pytorch.org describes."
    return None


@cache
def _lack() -> str | None:
    if not count_cards():
        return f"No NVIDIA GPU is visible. It takes a card, NVIDIA's driver and PyTorch: {EXTRA}."
    return missing_software()


@cache
def card_fault() -> str | None:
    """Why this process cannot use its card, by a trial on it. Only the card's owner may ask."""
    if lack := _lack():
        return lack
    try:
        import torch

        torch.ones(1, device=CARD).sum().item()
    except Exception as error:  # an old driver, an old card and a full one each have their own
        return f"PyTorch cannot use the GPU ({first_line(error)})."
    return None


def first_line(error: BaseException) -> str:
    """CUDA's errors go on with advice on debugging."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def do_without(reason: str) -> None:
    """Refuses if the user insists on a GPU, and otherwise warns."""
    if requested_device() == "cuda":
        raise RefusedError(f"`device='cuda'` cannot be met. {reason}")
    warnings.warn(f"The encoders run on the processor. {reason}", TFRWarning, stacklevel=1)


def local_cards() -> list[str]:
    """Those that the run may use on this machine, as CUDA_VISIBLE_DEVICES names them. None is touched."""
    if (device := requested_device()) == "cpu":
        return []
    if lack := _lack():
        if device == "cuda":
            do_without(lack)
        return []
    named = os.environ.get(VISIBLE)
    return named.split(",")[: count_cards()] if named else list(map(str, range(count_cards())))


def owns_card() -> bool:
    """Whether an encoder that is called here and now runs on a GPU.

    On a worker, only a task that holds the resource does. A driver with workers leaves the cards to them.
    """
    if "distributed" in sys.modules:
        from distributed import default_client, get_worker

        with suppress(ValueError):
            return _task_holds_card(get_worker())
        with suppress(ValueError):
            default_client()
            return False
    if not local_cards():
        return False
    if fault := card_fault():
        do_without(fault)
    return not fault


def _task_holds_card(worker: Any) -> bool:
    task = worker.state.tasks.get(worker.get_current_task())
    return task is not None and RESOURCE in (task.resource_restrictions or ())
