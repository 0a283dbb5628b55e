"""Finds what would stop a start on a GPU, before minutes are spent on it. It takes none of a card's memory."""

import csv
import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

GB = 2**30
# `run` has LEAST_DRIVER and TURING as well.
LEAST_DRIVER = 580  # torch and vLLM are built for CUDA 13
LEAST_CUDA = 13_000
TURING = (7, 5)  # the oldest that they hold kernels for
AMPERE = (8, 0)  # the first with bfloat16 and FlashAttention
QUERY = "index,uuid,name,driver_version,compute_cap,memory.total,memory.free"
QUERY_SECONDS = 30
USE_EMBEDDED = "or add `--engine embedded`, which is slower and needs no vLLM"


@dataclass(frozen=True)
class Card:
    """What `nvidia-smi` does not report is None, such as the memory of a card that shares the host's."""

    index: int
    uuid: str
    name: str
    driver: str
    capability: tuple[int, int] | None
    total_bytes: int | None
    free_bytes: int | None

    @property
    def summary(self) -> str:
        memory = f"{self.total_bytes / GB:.0f} GB, " if self.total_bytes else ""
        generation = "sm_{}{}, ".format(*self.capability) if self.capability else ""
        return f"{self.name} ({memory}{generation}driver {self.driver})"

    @property
    def is_before_ampere(self) -> bool:
        """Its talker needs `dtype: float16` and `attention_backend: TRITON_ATTN`."""
        return self.capability is not None and self.capability < AMPERE


class NoCards(RuntimeError):
    """`nvidia-smi` is missing or fails."""


def find_cards(environment: Mapping[str, str] = os.environ) -> list[Card]:
    """In the order in which a stage config's `devices` count them."""
    words = ["nvidia-smi", f"--query-gpu={QUERY}", "--format=csv,noheader,nounits"]
    try:
        result = subprocess.run(words, capture_output=True, text=True, timeout=QUERY_SECONDS, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    else:
        if result.returncode == 0:
            return visible(parse_cards(result.stdout), environment.get("CUDA_VISIBLE_DEVICES"))
        said = " ".join((result.stdout + result.stderr).split())
    raise NoCards(
        f"nvidia-smi fails ({said}); install NVIDIA's driver {LEAST_DRIVER} or later and restart, "
        f"start a container with `--gpus all`, {USE_EMBEDDED}"
    )


def parse_cards(output: str) -> list[Card]:
    cards = []
    for row in csv.reader(output.splitlines(), skipinitialspace=True):
        if len(row) == len(QUERY.split(",")) and row[0].isdigit():  # a warning may stand among the rows
            index, uuid, name, driver, capability, *mebibytes = row
            major, _, minor = capability.partition(".")
            total, free = (int(count) * 2**20 if count.isdigit() else None for count in mebibytes)
            generation = (int(major), int(minor)) if major.isdigit() and minor.isdigit() else None
            cards.append(Card(int(index), uuid, name, driver, generation, total, free))
    return cards


def visible(cards: Sequence[Card], chosen: str | None) -> list[Card]:
    """`chosen` is CUDA_VISIBLE_DEVICES. As for CUDA, the list ends at an entry that names no card."""
    if chosen is None:
        return list(cards)
    found = []
    for entry in (entry.strip() for entry in chosen.split(",")):
        if entry.startswith("MIG-"):  # a slice, whose memory this query does not give
            named = [replace(card, uuid=entry, total_bytes=None, free_bytes=None) for card in cards]
        elif entry.startswith("GPU-"):
            named = [card for card in cards if card.uuid.startswith(entry)]
        else:
            named = [card for card in cards if entry == str(card.index)]
        if not named:
            break
        found.append(named[0])
    return found


def cuda_works() -> bool:
    """Asks the driver's own library. Once vLLM is imported, `torch.cuda.is_available()` only counts the cards."""
    try:
        driver, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return driver.cuInit(0) == driver.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value >= LEAST_CUDA


def problems(cards: Sequence[Card], devices: Iterable[int], *, guided: bool) -> list[str]:
    """Each names its remedy. `guided` is whether the talker is Original's or Multilingual's."""
    found: list[str | None] = []
    for device in devices:
        if device >= len(cards):
            found.append(
                f"the stage config uses GPU {device}, but the number of GPUs visible is {len(cards)}; "
                "check CUDA_VISIBLE_DEVICES, or choose another --stage-config"
            )
        else:
            found += [driver_problem(cards[device]), generation_problem(cards[device], guided=guided)]
    return list(dict.fromkeys(filter(None, found)))


def order_problems(environment: Mapping[str, str]) -> list[str]:
    """In another order than nvidia-smi's, unlike cards would get each other's plan."""
    if environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return []
    all_cards = find_cards({name: value for name, value in environment.items() if name != "CUDA_VISIBLE_DEVICES"})
    if len({card.name for card in all_cards}) < 2:
        return []
    return ["the GPUs differ, and CUDA_DEVICE_ORDER numbers them unlike nvidia-smi; unset it, or set it to PCI_BUS_ID"]


def driver_problem(card: Card) -> str | None:
    major = card.driver.partition(".")[0]
    if not major.isdigit() or int(major) >= LEAST_DRIVER:
        return None
    return f"NVIDIA's driver is {card.driver}, and CUDA 13 needs {LEAST_DRIVER} or later; upgrade it, {USE_EMBEDDED}"


def generation_problem(card: Card, *, guided: bool) -> str | None:
    if card.capability is None or card.capability >= (AMPERE if guided else TURING):
        return None
    has = "the {} has compute capability {}.{}".format(card.name, *card.capability)
    if card.capability < TURING:
        return f"{has}, and vLLM needs 7.5 (a T4 or an RTX 20) or later; use a newer card, {USE_EMBEDDED}"
    return f"{has}, and this model's talker needs 8.0 (an A10 or an RTX 30) or later; use --model turbo or nano"


def toolchain_problems(environment: Mapping[str, str] = os.environ, headers: Path | None = None) -> list[str]:
    """Triton builds a C module on first use. This looks where it does."""
    found = []
    if (named := environment.get("CC")) is not None:
        if not shutil.which(named, path=environment.get("PATH")):
            found.append(f"CC names {named!r}, which is no program; unset it, or point it at gcc or clang")
    elif not any(shutil.which(name, path=environment.get("PATH")) for name in ("gcc", "clang")):
        found.append("Triton needs a C compiler; install one (`apt install gcc libc6-dev`), or name it in CC")
    headers = headers or _python_headers()
    if not (headers / "Python.h").is_file():
        package = "python{}.{}-dev".format(*sys.version_info)
        found.append(f"Triton needs Python's headers, and {headers} has none; install them (`apt install {package}`)")
    return found


def _python_headers() -> Path:
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's own
    return Path(sysconfig.get_path("include", scheme))
