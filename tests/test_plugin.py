"""The plugin in a process of vLLM-Omni's. It changes nothing for other models, and runs the published ones."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.api.test_examples import blocks
from tests.checkpoint.layouts import copy_of, save_pack
from tests.hub import COMMIT, offline_cache
from tests.support import QUICK_START
from vllm_omni_chatterbox import plugin
from vllm_omni_chatterbox.checkpoint.variants import NANO, ORIGINAL, PACKS, TURBO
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
(example, *ids), sys.argv = sys.argv[2:], ["vllm", "serve", sys.argv[1]]
before, modules = state(), set(sys.modules)
entry_points(group="vllm.general_plugins")["chatterbox_omni"].load()()
facts = {"before": before, "after": state(), "modules": sorted(set(sys.modules) - modules)}
facts["ours"] = [name for name in sys.modules if name.startswith("vllm_omni_chatterbox.")]
facts["known"] = "ChatterboxTalker" in vllm.ModelRegistry.get_supported_archs()

exec(example, names := {"__name__": "__main__"})
facts["example"] = [len(names["samples"]), float(names["samples"].std())]

from vllm_omni.config.config_factory import StageConfigFactory
from vllm_omni.entrypoints import omni_base
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.engines.omni.plugin.registration import claim_served_models

sys.argv[2:] = ids
claim_served_models()
folders = map(omni_base.omni_snapshot_download, ids)
facts["ids"] = [[locate(each).name, StageConfigFactory.get_pipeline_config(each, False).model_type] for each in folders]
print(json.dumps(facts))
"""


@pytest.fixture(scope="module")
def facts(seeded, clips, tmp_path_factory):
    home = tmp_path_factory.mktemp("plugin")
    shared = copy_of(seeded("original"), copy_of(seeded("multilingual"), home / "shared"))
    held = {ORIGINAL.repository: (ORIGINAL.revision, shared)}
    held |= {each.repository: (each.revision, seeded(each.name)) for each in (TURBO, NANO)}
    held |= {
        each.repository: (COMMIT, save_pack(seeded, home / name, each.talker_file)) for name, each in PACKS.items()
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SAGEMAKER", "VLLM_EN"))}
    environment |= offline_cache(home / "hub", held) | QUICK_START
    (example,) = (code for code in blocks("README.md", "python") if "Omni(" in code)
    shutil.copy(clips[0], home / "me.wav")
    words = [sys.executable, "-c", PROCESS, tmp_path_factory.mktemp("another-model"), example, *held]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, cwd=home)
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


def test_the_readmes_example_for_omni_speaks(facts):
    length, spread = facts["example"]
    assert (length % 960, length > 0, spread > 0) == (0, True, True)


def test_each_published_hub_id_finds_its_files_and_our_pipeline(facts):
    assert facts["ids"] == [[name, "chatterbox_omni"] for name in ("original", "turbo", "nano", *PACKS)]


def test_a_fault_of_ours_stops_no_other_model(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, registration.__name__, None)
    plugin.register()
    assert "Chatterbox models are not available" in caplog.text
