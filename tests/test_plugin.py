"""Installed beside other models, the plugin changes nothing for them."""

import json
import os
import subprocess
import sys

import pytest

from vllm_omni_chatterbox import plugin
from vllm_omni_chatterbox.engines.omni.plugin import registration

PROCESS = """
import gc, json, logging, os, sys, threading
import vllm.engine.arg_utils
from vllm_omni.engine.arg_utils import register_omni_models_to_vllm
from importlib.metadata import entry_points

def state():
    root = logging.getLogger()
    return [dict(os.environ), root.level, len(root.handlers), gc.get_threshold(), threading.active_count()]

register_omni_models_to_vllm()  # vLLM-Omni's own plugin, which runs in the same processes
folder, sys.argv = sys.argv[1], ["vllm", "serve", sys.argv[2]]
before, modules = state(), set(sys.modules)
entry_points(group="vllm.general_plugins")["chatterbox_omni"].load()()
facts = {"before": before, "after": state(), "modules": sorted(set(sys.modules) - modules)}
facts["ours"] = [name for name in sys.modules if name.startswith("vllm_omni_chatterbox.")]
facts["known"] = "ChatterboxTalker" in vllm.ModelRegistry.get_supported_archs()

from vllm_omni.config.config_factory import StageConfigFactory
from vllm_omni_chatterbox import PromptBuilder
facts["pipeline"] = StageConfigFactory.get_pipeline_config(PromptBuilder(folder).folder, False).model_type
print(json.dumps(facts))
"""


@pytest.fixture(scope="module")
def facts(seeded, tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SAGEMAKER", "VLLM_EN"))}
    words = [sys.executable, "-c", PROCESS, seeded("original"), tmp_path_factory.mktemp("another-model")]
    result = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_registering_changes_nothing_in_the_process(facts):
    assert facts["known"]
    assert facts["after"] == facts["before"]
    assert "VLLM_ENABLE_V1_MULTIPROCESSING" not in facts["after"][0]


def test_registering_imports_little(facts):
    print(len(facts["modules"]), "modules")
    assert len(facts["modules"]) < 150
    assert [name for name in facts["ours"] if name.endswith(("talker.model", "code2wav.model", "adapter"))] == []


def test_a_prompt_builder_lets_omni_find_the_pipeline(facts):
    assert facts["pipeline"] == "chatterbox_omni"


def test_a_fault_of_ours_stops_no_other_model(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, registration.__name__, None)
    plugin.register()
    assert "Chatterbox models are not available" in caplog.text
