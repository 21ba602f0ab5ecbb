"""Counts the cores and GPUs that this process may use."""

import os
from pathlib import Path


def cores_present() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS has none
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def gpus_present() -> int:
    """Count GPUs by their device files, since the server never loads torch. WSL2 has /dev/dxg."""
    found = len(list(Path("/dev").glob("nvidia[0-9]*"))) or int(Path("/dev/dxg").exists())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return found
    return min(found, len([name for name in visible.split(",") if name.strip() not in ("", "-1")]))
