"""Choosing the device, precision, threads and compiler, and setting the process up for them."""

import os
import platform
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch
from msgspec.structs import replace

from ialg.config import MachineConfig, RunConfig
from ialg.errors import InputError
from ialg.model.memory import keep_freed_memory
from ialg.task import Task
from ialg.training.schedule import planned_flop, planned_steps

_FLOP_TO_REPAY_A_COMPILE = 8e12  # for each length, since each is compiled apart
_MOST_THREADS = 8  # a small model's products are too small for more


def _available(device: str) -> bool:
    return bool(getattr(torch, device).is_available())


def fast_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    found = torch.cpu.get_capabilities()
    return device == "cpu" and bool(found.get("avx512_bf16") or found.get("amx_bf16"))


def _has_compiler() -> bool:
    compiler = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return shutil.which(compiler) is not None and headers.exists()


def settle(config: RunConfig, task: Task, processes: int) -> RunConfig:
    """Replace each `auto` by this machine's choice, and refuse what it cannot do."""
    machine = config.machine
    if machine.device == "auto":
        device = next(name for name in ("cuda", "mps", "cpu") if _available(name))
        machine = replace(machine, device=device)
    if not _available(machine.device):
        raise InputError(f"This run needs the device {machine.device}, and torch finds none here.")
    if machine.precision == "auto":
        fast = fast_bfloat16(machine.device)
        machine = replace(machine, precision="bfloat16" if fast else "float32")
    if machine.compile == "auto":
        pays = planned_flop(config, task) > _FLOP_TO_REPAY_A_COMPILE * len(planned_steps(config))
        machine = replace(machine, compile=pays and machine.device != "mps" and _has_compiler())
    if machine.compile and not _has_compiler():
        raise InputError("machine.compile is true, which needs a C++ compiler and Python.h.")
    if config.tracking.tensorboard and not find_spec("tensorboard"):
        raise InputError("tracking.tensorboard is true, which needs: pip install tensorboard")
    if machine.processes not in (0, processes):
        raise InputError(
            f"This run trains in {machine.processes} processes, and was started in {processes}."
        )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spare = ((cores or 1) - 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # one is the app's
    machine = replace(
        machine,
        processes=processes,
        threads=machine.threads or min(max(spare, 1), _MOST_THREADS),
        pass_tokens=machine.pass_tokens or (32_768 if machine.device == "cuda" else 4096),
    )
    return replace(config, machine=machine)


def prepare(machine: MachineConfig) -> torch.device:
    torch.set_num_threads(machine.threads)
    keep_freed_memory()
    if machine.device != "cuda":
        return torch.device(machine.device)
    # Without these, CUDA sums gradients in whatever order its threads finish.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", torch.cuda.current_device())
