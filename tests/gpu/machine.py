"""The GPUs and the build. Import this before riffle, which it points at that build."""

import ctypes
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RIFFLE_BUILD", ROOT / "build"))

# Through the environment, so that child processes get them too.
os.environ["RIFFLE_LIBRARY"] = str(BUILD / "lib/libriffle.so.0")
sys.path.insert(0, str(ROOT / "runtime/python"))
os.environ["PYTHONPATH"] = os.pathsep.join(
    [sys.path[0], *filter(None, [os.environ.get("PYTHONPATH")])]
)

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    driver = None


def count_gpus():
    """The driver is asked, so that a torch or a Riffle without CUDA fails, and is not skipped."""
    count = ctypes.c_int()
    if driver and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


GPUS = count_gpus()
