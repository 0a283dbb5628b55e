import pytest
import torch

from tests.model.s3gen.rows import CPU
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import load_renderer


@pytest.fixture(scope="module", autouse=True)
def one_thread(pytestconfig):
    """Tiny operations gain nothing from a second thread, and on a busy machine they wait for it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if pytestconfig.getoption("size") == "tiny" else threads)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def weights(seeded):
    return Weights(locate(seeded("turbo")))


@pytest.fixture(scope="module")
def renderer(weights):
    return load_renderer(weights, Settings(), CPU)
