"""Sets up accelerate for the hardware at hand, and describes that hardware for the model card."""

import os
import platform
import sys
from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.tracking import get_available_trackers

from dice_hf.training.recipe import PRECISIONS


def _has_fast_bf16() -> bool:
    if torch.cuda.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() not in ("1", "true"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def choose_precision(wanted: str) -> str:
    """Resolve "auto" to what `accelerate launch` was told, or else to bf16 where that is fast."""
    if wanted not in PRECISIONS:
        raise ValueError(f"Unknown mixed precision {wanted!r}: choose from {', '.join(PRECISIONS)}.")
    if wanted != "auto":
        return wanted
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if launched != "no":
        return launched
    return "bf16" if _has_fast_bf16() else "no"


def start_accelerator(precision: str, report_to: Sequence[Any] = (), logs: str = "") -> Accelerator:
    """Return a fresh `Accelerator`, whose loggers write to the folder `logs`."""
    installed = [str(name) for name in get_available_trackers()]
    for name in report_to:
        if isinstance(name, str) and name not in installed:
            raise ValueError(
                f"Cannot report to {name!r}. Install tensorboard, wandb, trackio or mlflow and name it; "
                f"installed now: {', '.join(installed) or 'none'}."
            )
    if precision == "fp16" and not torch.accelerator.is_available():
        raise ValueError("fp16 needs a GPU. Choose auto, bf16 or no.")
    # accelerate keeps the precision of a process's first run, and refuses another.
    AcceleratorState._reset_state()
    # Without `cpu`, launched processes on a machine with no GPU would not find each other.
    cpu = not torch.accelerator.is_available()
    return Accelerator(cpu=cpu, mixed_precision=precision, log_with=list(report_to) or None, project_dir=logs)


def peak_memory_gb() -> float:
    """Return the most RAM that this process has held."""
    if sys.platform == "win32":
        import psutil  # accelerate requires it.

        return round(psutil.Process().memory_info().peak_wset / 1e9, 2)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2)


def hardware(accelerator: Accelerator) -> str:
    """Describe the device, with the most memory that was used on a GPU."""
    device, count = accelerator.device, accelerator.num_processes
    name = f"{platform.machine()} {device.type.upper()}"
    if device.type == "cuda":
        name = f"{torch.cuda.get_device_name(device)} ({torch.cuda.max_memory_allocated() / 1e9:.1f} GB used)"
    return name + (f", {count} processes" if count > 1 else "")
