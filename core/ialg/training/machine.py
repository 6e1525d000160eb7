"""Choosing the device, precision, threads and compiler, and setting torch up for them."""

import os
import platform
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.devices import choose_device
from ialg.errors import InputError
from ialg.task import Task
from ialg.training.schedule import planned_flop, planned_steps

_FLOP_TO_REPAY_A_COMPILE = 1.5e13  # for each length, since each is compiled apart
_CUBLAS = "CUBLAS_WORKSPACE_CONFIG"
MOST_THREADS = 8  # a small model's products are too small for more


def fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    found = torch.cpu.get_capabilities()
    return device == "cpu" and bool(found.get("avx512_bf16") or found.get("amx_bf16"))


def _has_compiler() -> bool:
    compiler = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return shutil.which(compiler) is not None and headers.exists()


def cores() -> int:
    return os.process_cpu_count() or 1


def settle(config: RunConfig, task: Task, processes: int) -> RunConfig:
    """Replace each `auto` by this machine's choice, and refuse what it cannot do."""
    machine = replace(config.machine, device=choose_device(config.machine.device))
    if machine.precision == "auto":
        fast = fast_bfloat16(machine.device_type)
        machine = replace(machine, precision="bfloat16" if fast else "float32")
    if machine.compile == "auto":
        pays = planned_flop(config, task) > _FLOP_TO_REPAY_A_COMPILE * len(planned_steps(config))
        machine = replace(
            machine, compile=pays and machine.device_type != "mps" and _has_compiler()
        )
    if machine.compile and not _has_compiler():
        raise InputError("machine.compile is true, which needs a C++ compiler and Python.h.")
    if config.tracking.tensorboard and not find_spec("tensorboard"):
        raise InputError("tracking.tensorboard is true, which needs: pip install tensorboard")
    if machine.processes not in (0, processes):
        raise InputError(
            f"machine.processes is {machine.processes}, but the training began in {processes}."
        )
    spare = (cores() - 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # one is the app's
    machine = replace(
        machine,
        processes=processes,
        threads=machine.threads or min(max(spare, 1), MOST_THREADS),
        pass_tokens=machine.pass_tokens or machine.usual_pass_tokens,
    )
    return replace(config, machine=machine)


@contextmanager
def prepared(config: RunConfig) -> Iterator[None]:
    """Set torch up as a training needs it, whatever the caller had, and then put all of it back."""
    machine = config.machine
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(machine.threads)
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(torch.autocast(machine.device_type, enabled=False))
        # A caller may have lowered float32 to bfloat16.
        products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        if machine.device == "cpu" and products.fp32_precision != "none":
            undo.callback(setattr, products, "fp32_precision", products.fp32_precision)
            products.fp32_precision = "ieee"
        if torch.get_default_device().type != "cpu":
            undo.enter_context(torch.device("cpu"))
        if machine.compile:
            # Past the limit torch would stop compiling, and a resumed run would round otherwise.
            graphs = 6 * len(planned_steps(config)) * (1 + 2 * len(config.interventions))
            limits = dict.fromkeys(("recompile_limit", "accumulated_recompile_limit"), 256 + graphs)
            undo.enter_context(torch.compiler.config.patch(limits))  # type: ignore[attr-defined]
        if machine.device_type == "cuda":
            undo.enter_context(_deterministic())
            if index := machine.device.partition(":")[2] or os.environ.get("LOCAL_RANK"):
                undo.enter_context(torch.cuda.device(int(index)))
        yield


@contextmanager
def _deterministic() -> Iterator[None]:
    """Without this, CUDA sums gradients in whatever order its threads finish."""
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    was_set = _CUBLAS in os.environ
    os.environ.setdefault(_CUBLAS, ":4096:8")
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
        if not was_set:
            del os.environ[_CUBLAS]
