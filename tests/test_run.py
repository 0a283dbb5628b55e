"""The `run` script, with stand-ins for nvidia-smi and the environment, so that nothing is installed."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path):
    shutil.copy(ROOT / "run", tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "constraints", tmp_path / "constraints")
    fail = 'case "$*" in *"${FAILS:-?never}"*|*"${ALSO:-?never}"*) exit 1;; esac'
    for name in ("uv", "python"):
        program(tmp_path / ".venv/bin" / name, f'{fail}; echo "{name} $*" >>{tmp_path}/log; echo "$PATH"')
    program(tmp_path / ".venv/bin/chatterbox-omni", 'echo "$PATH"')
    (tools := tmp_path / "tools").mkdir()

    def call(*arguments, smi=None, check=True, **variables):
        if smi:
            program(tools / "nvidia-smi", smi)
        (tmp_path / "log").write_text("")
        words, variables = [sys.executable, tmp_path / "run", *arguments], {"PATH": str(tools)} | variables
        result = subprocess.run(words, env=variables, capture_output=True, text=True, check=check)
        result.installs = (tmp_path / "log").read_text()
        return result

    return call


def listing(*cards):
    return '[ "$1" = -L ] && echo "GPU 0: a card" && exit\n' + "\n".join(f"echo '{card}'" for card in cards)


@pytest.mark.parametrize(
    ("smi", "extra", "backend"),
    [
        (None, "cpu", None),
        (listing("580.65.06, 9.0"), "gpu", None),
        (listing("590.10, 7.5"), "gpu", None),
        (listing("580.95, 12.0"), "gpu", None),
        (listing("580.95, 6.1", "580.95, 8.6"), "gpu", None),
        (listing("575.57.08, 9.0"), "embedded", "auto"),
        (listing("580.95, 7.0"), "embedded", "cu126"),
        (listing('Field "compute_cap" is not a valid field to query.') + "\nexit 2", "embedded", "cu126"),
        ("echo 'Failed to initialize NVML'; exit 18", "cpu", None),
    ],
)
def test_a_server_gets_the_build_that_uses_its_card(run, smi, extra, backend):
    installs = run("serve", smi=smi).installs
    assert f"--editable .[{extra}]\n" in installs
    assert re.findall(r"--torch-backend (\w+)", installs) == [backend] * bool(backend)


@pytest.mark.parametrize(
    ("words", "installed"),
    [
        ("--help", "."),
        ("voices list", "."),
        ("say Hi --server=x", "."),
        ("say --dry-run", "."),
        ("say Hi", ".[embedded]"),
        ("eval --server x", ".[embedded]"),
        ("python --help", ".[embedded]"),
        ("serve --engine embedded", ".[embedded]"),
        ("say Hi --engine=omni", ".[cpu]"),
        ("say Hi --stage-config cpu", ".[cpu]"),
        ("setup --extra ja", ".[cpu,ja]"),
    ],
)
def test_each_command_installs_what_it_needs_once(run, words, installed):
    assert f"--editable {installed}\n" in run(*words.split()).installs
    assert " install " not in run(*words.split()).installs


@pytest.mark.parametrize(
    ("variables", "source"),
    [({}, "+cpu"), ({"FAILS": "+cpu"}, "--torch-backend cpu"), ({"FAILS": "+cpu", "ALSO": "--torch-backend"}, None)],
)
def test_a_cpu_gets_pytorchs_cpu_build_from_wherever_it_can_be_had(run, variables, source):
    result = run("say", "Hi.", **variables)
    assert re.findall(r"\+cpu|--torch-backend cpu", result.installs) == [source] * bool(source)
    assert ("warning" in result.stderr, "--editable .[embedded]" in result.installs) == (source is None, True)


def test_a_server_adds_to_what_say_installed_and_say_then_needs_nothing(run):
    run("say", "Hi.")
    assert re.search(r"--reinstall-package torch .*--editable \.\[cpu\]", run("serve").installs)
    assert run("say", "Hi.").installs == ""
    assert "other device" in run("setup", "--device", "gpu", check=False).stderr


def test_an_install_that_fails_is_tried_again(run):
    assert run("say", "Hi.", FAILS="--editable", check=False).returncode == 2
    assert "--editable" in run("say", "Hi.").installs


@pytest.mark.parametrize("failing", [None, "ruff", "lint-imports", "mypy", "pytest"])
def test_any_check_that_fails_fails_the_run(run, tmp_path, failing):
    for name in ("ruff", "lint-imports", "mypy", "pytest"):
        program(tmp_path / ".venv/bin" / name, f"echo {name} ran; exit {int(name == failing)}")
    result = run("test", check=False)
    assert (result.returncode, f"{failing or 'mypy'} ran" in result.stdout) == (int(failing is not None), True)


def test_a_named_device_stands(run):
    assert "--editable .[gpu]" in run("setup", "--device", "gpu", smi=listing("550.1, 9.0")).installs


@pytest.mark.parametrize("command", ["serve", "python"])
def test_the_environments_programs_come_first_on_the_path(run, tmp_path, command):
    assert run(command).stdout.startswith(f"{tmp_path.resolve()}/.venv/bin:")
