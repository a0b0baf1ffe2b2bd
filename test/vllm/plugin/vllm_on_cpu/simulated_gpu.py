"""Shows this process's device memory on the simulated GPU, if there is one."""

import os
from pathlib import Path

# The state of a process that is not being checkpointed.
RUNNING = 0


def book(device_bytes: int) -> None:
    root = os.environ.get("SIM_GPU_DIR")
    uuid = os.environ.get("NVIDIA_VISIBLE_DEVICES", "").split(",")[0]
    if not root or uuid in ("", "all", "none", "void"):
        return
    procs = Path(root, uuid, "procs")
    procs.mkdir(parents=True, exist_ok=True)
    # Renaming keeps a reader from seeing half a number.
    draft = procs / f".{os.getpid()}"
    draft.write_text(f"{device_bytes} {RUNNING}\n")
    draft.replace(procs / str(os.getpid()))
