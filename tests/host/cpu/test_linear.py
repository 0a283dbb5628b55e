"""The CPU talker's linear layers."""

import pytest
import torch
from vllm.platforms import current_platform

from vllm_omni_chatterbox.host.cpu.few_rows import FewRowsMethod, start_threads
from vllm_omni_chatterbox.host.cpu.int7 import Int7Method
from vllm_omni_chatterbox.host.cpu.linear import _exact_method, int8_method


@pytest.fixture(autouse=True)
def kernels():
    current_platform.import_kernels()
    torch.manual_seed(0)


def through(method, layer):
    method.process_weights_after_loading(layer)
    return lambda x: method.apply(layer, x, layer.bias)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("rows", [(1,), (2,), (7,), (3, 2), (8, 2), (17,)])
def test_few_rows_give_what_torch_gives(rows, bias):
    threads = torch.get_num_threads()
    start_threads()
    layer, x = torch.nn.Linear(100, 36, bias).requires_grad_(False), torch.randn(*rows, 200)[..., ::2]
    exact = layer(x)
    torch.testing.assert_close(through(FewRowsMethod(), layer)(x), exact)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("capability", "rows", "dtype", "chosen"),
    [
        ("AVX2", 8192, torch.float32, FewRowsMethod),
        ("AVX512", 8192, torch.float32, None),
        ("AVX2", 64, torch.float32, None),
        ("AVX2", 8191, torch.float32, None),
        ("AVX2", 8192, torch.bfloat16, None),
    ],
)
def test_few_rows_is_chosen_only_where_it_works_and_gains(monkeypatch, capability, rows, dtype, chosen):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    assert _exact_method([torch.empty(rows, 8192, dtype=dtype, device="meta")]) is chosen


def test_int8_layers_are_close_and_rows_independent():
    layer, x = torch.nn.Linear(128, 256).requires_grad_(False), torch.randn(5, 2, 128)
    x[0], x[1] = 100 * x[0], 0
    exact, product = layer(x), through(int8_method()(), layer)
    ours = product(x)
    assert (ours - exact)[1:].norm() < 0.02 * exact[1:].norm()
    torch.testing.assert_close(product(x[3:4]), ours[3:4])


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="FBGEMM needs an x86")
@pytest.mark.parametrize("outputs", [256, 255])
def test_int7_gives_a_lone_row_the_very_numbers_that_it_has_in_a_batch(outputs):
    layer, x = torch.nn.Linear(1000, outputs).requires_grad_(False), torch.randn(9, 2, 1000)
    exact, product = layer(x), through(Int7Method(), layer)
    together = product(x)
    assert (together - exact).norm() < 0.02 * exact.norm()
    assert torch.equal(torch.stack([product(branches) for branches in x]), together)


@pytest.mark.parametrize("sign", [1, -1])
def test_int8_sums_do_not_overflow(sign):
    layer = torch.nn.Linear(1024, 64, bias=False).requires_grad_(False)
    layer.weight.fill_(sign)
    torch.testing.assert_close(through(int8_method()(), layer)(torch.ones(2, 1024)), torch.full((2, 64), sign * 1024.0))
