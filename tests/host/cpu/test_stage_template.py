"""Stages as forks of a template. The engine's tests all start that way."""

import json
import os
import subprocess
import sys

import joblib
import psutil
import pytest
from vllm_omni.engine import stage_engine_core_proc_manager as manager

from tests.support import eventually, is_gone
from vllm_omni_chatterbox.host.cpu import stage_template
from vllm_omni_chatterbox.host.cpu.threads import thread_settings
from vllm_omni_chatterbox.host.launch import stage_config
from vllm_omni_chatterbox.host.process import without_main_module

REPORT = "import os; print('parent', os.getppid(), os.environ.get('SET_LATE'), flush=True)"


@pytest.fixture(autouse=True)
def no_imports(monkeypatch):
    monkeypatch.setattr(stage_template, "PRELOADED", [])


def parent_of_a_stage(config, capfd, monkeypatch):
    stage_template.start_template()
    template = psutil.Process(stage_template._templates[-1].process.pid)
    monkeypatch.setenv("SET_LATE", "yes")
    monkeypatch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    with without_main_module(), stage_template.forking_stages(config):
        stage = manager.get_mp_context().Process(target=exec, args=[REPORT, {}])
        stage.start()
    stage.join()
    _, parent, late = capfd.readouterr().out.splitlines()[-1].split()
    assert (stage.exitcode, late) == (0, "yes")
    eventually(lambda: is_gone(template))
    return {template.pid: "the template", os.getpid(): "this process"}[int(parent)]


def test_a_forked_stage_has_our_environment_and_output_and_its_template_ends_with_it(capfd, monkeypatch):
    assert parent_of_a_stage(json.loads(stage_config("cpu", {}).read_text()), capfd, monkeypatch) == "the template"


def test_a_stage_with_variables_of_its_own_is_spawned(capfd, monkeypatch):
    assert parent_of_a_stage({"stages": [{"env": {"OMP_NUM_THREADS": 77}}]}, capfd, monkeypatch) == "this process"


def test_a_stage_does_not_outlive_a_program_that_is_killed():
    code = """
import os, time
from multiprocessing import forkserver
from vllm_omni_chatterbox.host.cpu import stage_template
stage_template.PRELOADED.clear()
forkserver.connect_to_new_process = stage_template.Template().connect_to_new_process
stage_template.ForkedStage(target=exec, args=["import time; print(flush=True); time.sleep(200)"]).start()
time.sleep(200)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        descendants = psutil.Process(program.pid).children(recursive=True)
        program.kill()
    assert len(descendants) >= 2
    eventually(lambda: all(map(is_gone, descendants)))


@pytest.mark.parametrize(("quota", "threads"), [(3, "3"), (16, None)])
def test_threads_keep_to_a_containers_quota(monkeypatch, quota, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    assert thread_settings().get("OMP_NUM_THREADS") == threads


def test_a_users_wait_policy_stands(monkeypatch):
    assert "GOMP_SPINCOUNT" in thread_settings()
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    assert "GOMP_SPINCOUNT" not in thread_settings()
