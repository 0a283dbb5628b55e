import pytest
import torch
from transformers.generation import logits_process as theirs

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH, START_OF_SPEECH
from vllm_omni_chatterbox.model.t3.sampling import SamplingControls, final_scores, sample

ROWS = [(0.8, 1.2, 1000, 0.05, 0.95), (5.0, 2.0, 7, 0.0, 1.0), (0.1, 0.5, 9999, 0.3, 0.2)]


@pytest.mark.parametrize("penalty_last", [False, True])
def test_each_row_is_filtered_as_transformers_would_alone(penalty_last):
    torch.manual_seed(0)
    logits = 3 * torch.randn(len(ROWS), END_OF_SPEECH + 1)
    logits[:, START_OF_SPEECH] = -torch.inf
    history = logits.topk(5).indices.repeat(1, 2)
    controls = SamplingControls(*torch.tensor(ROWS).T)
    ours = final_scores(
        logits,
        torch.zeros_like(logits, dtype=torch.bool).scatter(1, history, True),
        controls,
        penalty_last=penalty_last,
    )
    for row, (temperature, penalty, top_k, min_p, top_p) in enumerate(ROWS):
        steps = [
            theirs.TemperatureLogitsWarper(temperature),
            theirs.TopKLogitsWarper(top_k),
            theirs.MinPLogitsWarper(min_p),
            theirs.TopPLogitsWarper(top_p),
        ]
        steps.insert(len(steps) if penalty_last else 0, theirs.RepetitionPenaltyLogitsProcessor(penalty))
        expected = theirs.LogitsProcessorList(steps)(history[row, None], logits[row, None].clone())
        torch.testing.assert_close(ours[row], expected[0])


@pytest.mark.parametrize("uniform", [0.0, 0.5, 1 - 2**-53])
@pytest.mark.parametrize("temperature", [0.0, 1e-5, 1.0])
def test_a_dropped_token_is_never_drawn(uniform, temperature):
    logits = torch.full((1, END_OF_SPEECH + 1), -50.0)
    logits[0, [START_OF_SPEECH, 42]] = torch.tensor([99.0, 10.0])
    controls = SamplingControls(torch.tensor([temperature]), min_p=torch.tensor([0.05]))
    draw = torch.tensor([uniform], dtype=torch.float64)
    assert sample(logits, torch.zeros_like(logits, dtype=torch.bool), controls, draw, penalty_last=False).item() == 42
