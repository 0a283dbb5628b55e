"""The `run` script, with stand-ins for nvidia-smi and the environment, so that nothing is installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = ["bash", "cat", "cksum", "dirname", "grep", "head", "readlink", "sort", "xargs", "echo", "mktemp", "rm"]


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path):
    shutil.copy(ROOT / "run", tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "constraints", tmp_path / "constraints")
    program(tmp_path / ".venv/bin/uv", 'echo "uv $*"')
    program(tmp_path / ".venv/bin/python", 'echo "$PATH"')
    program(tmp_path / ".venv/bin/chatterbox-omni", 'echo "$PATH"')
    (tools := tmp_path / "tools").mkdir()
    for name in TOOLS:
        (tools / name).symlink_to(shutil.which(name))

    def call(*arguments, smi=None, check=True):
        if smi:
            program(tools / "nvidia-smi", smi)
        words = [tmp_path / "run", *arguments]
        return subprocess.run(words, env={"PATH": str(tools)}, capture_output=True, text=True, check=check)

    return call


def listing(*cards):
    return '[ "$1" = -L ] && echo "GPU 0: a card" && exit\n' + "\n".join(f"echo '{card}'" for card in cards)


@pytest.mark.parametrize(
    ("smi", "device", "reason"),
    [
        (None, "cpu", None),
        (listing("580.65.06, 9.0, NVIDIA H100"), "gpu", None),
        (listing("590.10, 7.5, Tesla T4"), "gpu", None),
        (listing("580.95, 12.0, NVIDIA GeForce RTX 5090"), "gpu", None),
        (listing("580.95, 6.1, GTX 1080", "580.95, 8.6, RTX 3090"), "gpu", None),
        (listing("575.57.08, 9.0, NVIDIA H100"), "cpu", "driver is 575.57.08, and it needs 580"),
        (listing("580.95, 7.0, Tesla V100"), "cpu", "the Tesla V100 has compute capability 7.0"),
        (listing('Field "compute_cap" is not a valid field to query.') + "\nexit 2", "cpu", "older than 580"),
        ("echo 'Failed to initialize NVML'; exit 18", "cpu", "lists no GPU"),
    ],
)
def test_the_gpu_build_is_installed_only_where_it_can_run(run, smi, device, reason):
    said = run("setup", smi=smi).stderr
    assert f"--editable .[{device}]" in said
    assert reason in said if reason else "warning" not in said


@pytest.mark.parametrize("failing", [None, "ruff", "lint-imports", "mypy", "pytest"])
def test_any_check_that_fails_fails_the_run(run, tmp_path, failing):
    for name in ("ruff", "lint-imports", "mypy", "pytest"):
        program(tmp_path / ".venv/bin" / name, f"echo {name} ran; exit {int(name == failing)}")
    result = run("test", check=False)
    assert (result.returncode, f"{failing or 'mypy'} ran" in result.stdout) == (int(failing is not None), True)


def test_a_named_device_stands(run):
    assert "--editable .[gpu]" in run("setup", "--device", "gpu", smi=listing("550.1, 9.0, H100")).stderr


@pytest.mark.parametrize("command", ["serve", "python"])
def test_the_environments_programs_come_first_on_the_path(run, tmp_path, command):
    assert run(command).stdout.startswith(f"{tmp_path.resolve()}/.venv/bin:")
