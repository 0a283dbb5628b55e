import ctypes
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from vllm_omni_chatterbox.engines.omni.gpu.checks import (
    GB,
    Card,
    NoCards,
    cuda_works,
    find_cards,
    order_problems,
    parse_cards,
    problems,
    toolchain_problems,
    visible,
)

LISTING = """\
0, GPU-aa11, NVIDIA H100 80GB HBM3, 580.65.06, 9.0, 81920, 40960
WARNING: infoROM is corrupted at gpu 0000:00:04.0
1, GPU-bb22, NVIDIA GB10, 580.65.06, 12.1, [N/A], [N/A]
"""
H100 = Card(0, "GPU-aa11", "NVIDIA H100 80GB HBM3", "580.65.06", (9, 0), 80 * GB, 40 * GB)
GB10 = Card(1, "GPU-bb22", "NVIDIA GB10", "580.65.06", (12, 1), None, None)


def program(path, body=""):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_cards_are_read_from_nvidia_smi(tmp_path):
    program(tmp_path / "nvidia-smi", f"echo '{LISTING}'")
    assert find_cards({"PATH": str(tmp_path)}) == parse_cards(LISTING) == [H100, GB10]
    assert find_cards({"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "1"}) == [GB10]


def test_a_missing_or_failing_nvidia_smi_is_named(tmp_path):
    with pytest.raises(NoCards, match="No such file.*driver 580"):
        find_cards({"PATH": str(tmp_path)})
    program(tmp_path / "nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")
    with pytest.raises(NoCards, match="version mismatch.*restart"):
        find_cards({"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    ("chosen", "cards"),
    [("1, 0", [GB10, H100]), ("GPU-bb", [GB10]), ("", []), ("-1", []), ("0,7,1", [H100])],
)
def test_cuda_visible_devices_chooses_and_orders(chosen, cards):
    assert visible([H100, GB10], chosen) == cards


def test_a_slice_of_a_card_is_not_given_the_cards_memory():
    assert [(card.capability, card.free_bytes) for card in visible([H100], "MIG-1234")] == [((9, 0), None)]


@pytest.mark.parametrize(
    ("changes", "guided", "remedy"),
    [
        ({}, True, None),
        ({"driver": "1000.1"}, True, None),
        ({"driver": "575.57"}, False, "580 or later; upgrade it"),
        ({"capability": (8, 0)}, True, None),
        ({"capability": (7, 5)}, False, None),
        ({"capability": (7, 5)}, True, "--model turbo or nano"),
        ({"capability": (7, 0)}, False, "--engine embedded"),
        ({"capability": (7, 0)}, True, "--engine embedded"),
        ({"capability": None, "free_bytes": None, "driver": "[N/A]"}, True, None),
    ],
)
def test_each_problem_names_its_remedy(changes, guided, remedy):
    found = problems([replace(H100, **changes)], [0], guided=guided)
    assert [remedy in problem for problem in found] == ([True] if remedy else [])


def test_only_the_cards_in_use_count_and_they_must_exist():
    old = replace(H100, capability=(6, 1))
    assert problems([old, H100], [1], guided=True) == []
    assert "uses GPU 1" in problems([H100], [0, 1], guided=True)[0]
    assert len(problems([replace(H100, driver="570.1")] * 2, [0, 1], guided=True)) == 1


@pytest.mark.parametrize(("status", "version", "works"), [(0, 13000, True), (0, 12080, False), (804, 13000, False)])
def test_cuda_works_only_where_a_new_enough_driver_starts(monkeypatch, status, version, works):
    def give_version(pointer):
        pointer._obj.value = version
        return 0

    monkeypatch.setattr(
        ctypes, "CDLL", lambda _: SimpleNamespace(cuInit=lambda _: status, cuDriverGetVersion=give_version)
    )
    assert cuda_works() == works


def test_unlike_cards_must_be_numbered_as_nvidia_smi_does(tmp_path):
    environment = {"PATH": str(tmp_path), "CUDA_DEVICE_ORDER": "FASTEST_FIRST", "CUDA_VISIBLE_DEVICES": "0"}
    program(tmp_path / "nvidia-smi", f"echo '{LISTING}'")
    assert "PCI_BUS_ID" in order_problems(environment)[0]
    assert order_problems(environment | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}) == []
    program(tmp_path / "nvidia-smi", f"echo '{LISTING.replace(GB10.name, H100.name)}'")
    assert order_problems(environment) == []


def test_triton_needs_a_compiler_and_headers(tmp_path):
    environment = {"PATH": str(tmp_path)}
    compiler, headers = toolchain_problems(environment, tmp_path)
    assert "apt install gcc" in compiler
    assert f"apt install python3.{sys.version_info.minor}-dev" in headers
    program(tmp_path / "clang")
    (tmp_path / "Python.h").touch()
    assert toolchain_problems(environment, tmp_path) == []
    assert toolchain_problems({"PATH": "", "CC": str(tmp_path / "clang")}, tmp_path) == []
    assert "CC names 'ccache gcc'" in toolchain_problems(environment | {"CC": "ccache gcc"}, tmp_path)[0]


def test_the_checks_and_the_estimate_need_no_torch():
    code = """
import sys
sys.modules.update(torch=None, vllm=None)
import vllm_omni_chatterbox.engines.omni.gpu.checks as checks, vllm_omni_chatterbox.engines.omni.gpu.code2wav_memory
checks.toolchain_problems()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
