"""Cards that are not there: the environment in which a process finds one, and what was done with it."""

import ctypes
import os
import subprocess
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_omni_chatterbox.engines.omni.gpu.code2wav_memory import PROCESS

MB = 2**20


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    processors: int
    shared_kb: int  # for one block
    total_mb: int
    used_mb: int  # by the driver, or a desktop
    driver: str = "580.65.06"


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 227, 81559, 500),
    "4090": Card("NVIDIA GeForce RTX 4090", (8, 9), 128, 99, 24564, 900),
    "3060": Card("NVIDIA GeForce RTX 3060", (8, 6), 28, 99, 12288, 900),
    "t4": Card("Tesla T4", (7, 5), 40, 64, 15360, 450),
}
CARDS["3060-8gb"] = replace(CARDS["3060"], total_mb=8192, used_mb=500)


class Ledger(ctypes.Structure):
    """`Card` in driver.cpp."""

    _fields_ = [("name", ctypes.c_char * 64)] + [
        (name, ctypes.c_int64)
        for name in (
            *("major", "minor", "processors", "shared_bytes", "total_bytes", "context_bytes"),
            *("used_bytes", "peak_bytes", "graphs", "replays"),
        )
    ]


def build_driver(folder):
    headers = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")
    words = ["g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{headers}"]
    subprocess.run([*words, Path(__file__).with_name("driver.cpp"), "-o", folder / "libcuda.so.1"], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return folder


def plug_in(card, driver, folder):
    """The environment of a machine with `card`. Its ledger and its `nvidia-smi` are written to `folder`."""
    sizes = card.shared_kb * 1024, card.total_mb * MB, PROCESS, card.used_mb * MB
    (folder / "ledger").write_bytes(Ledger(card.name.encode(), *card.capability, card.processors, *sizes))
    row = [0, "GPU-00000000-0000-0000-0000-000000000000", card.name, card.driver, "{}.{}".format(*card.capability)]
    row += [card.total_mb, card.total_mb - card.used_mb]
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho {', '.join(map(str, row))}\n")
    (folder / "nvidia-smi").chmod(0o755)
    return os.environ | {
        "STAND_IN_CARD": str(folder / "ledger"),
        **({"STAND_IN_OLD_DRIVER": "1"} if card.driver < "580" else {}),
        "LD_PRELOAD": str(driver / "libcuda.so.1"),
        "LD_LIBRARY_PATH": str(driver),
        "PATH": os.pathsep.join([str(folder), sysconfig.get_path("scripts"), os.environ["PATH"]]),
        # cuDNN's newer interface needs the real library to plan with.
        "TORCH_CUDNN_V8_API_DISABLED": "1",
        "TORCH_CUDNN_SDPA_DEPRIORITIZED": "1",
    }


def read_ledger(folder):
    return Ledger.from_buffer_copy((folder / "ledger").read_bytes())
