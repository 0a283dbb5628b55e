"""T3 in the form in which it trains."""

import math
import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from chatterbox.models.t3 import T3
from chatterbox.models.t3.modules.cond_enc import T3Cond
from torch import Tensor, nn

from demo_recipe.shrink import shrink
from demo_recipe.tokens import FIRST_PROMPT_ID, PERIOD, SPEECH_START, SPEECH_STOP, Reading

TOKENS_PER_CHARACTER = 1.9
HEAD_SIZE = 64


def waves(positions: Tensor, periods: list[float]) -> Tensor:
    angles = 2 * math.pi * positions[:, None] / torch.tensor(periods)
    return torch.cat([angles.sin(), angles.cos()], 1)


class FactoredT3(nn.Module):
    """T3 with its embeddings and head split into a sound and a pointer, which `export` multiplies out."""

    def __init__(self, sound_count: int) -> None:
        super().__init__()
        shrink()
        torch.manual_seed(0)
        # Two classes follow the sounds. As an input, `end` stands for the start of speech.
        self.end, self.never = sound_count, sound_count + 1
        self.t3 = T3().eval().requires_grad_(False)
        for module in self.t3.tfmr.layers, self.t3.tfmr.norm, self.t3.text_emb:
            module.requires_grad_(True)
        # Text positions and pointers share the fast waves, so attention can match one to the other.
        dim, fast, slow = self.t3.dim, [PERIOD / k for k in range(1, 13)], [90.0, 150.0, 300.0, 900.0]
        self.text_waves = waves(torch.arange(2050), fast + slow)
        self.speech_waves = waves(torch.arange(4100) / TOKENS_PER_CHARACTER, slow)
        self.pointer_waves = waves(torch.arange(PERIOD), fast)
        self.text_pos_emb = nn.Parameter(torch.randn(32, dim) * 0.06)
        self.speech_pos_emb = nn.Parameter(torch.randn(8, dim) * 0.06)
        self.pointer_emb = nn.Parameter(torch.randn(24, dim) * 0.06)
        self.sound_emb = nn.Parameter(torch.randn(self.end + 1, dim) * 0.25)
        self.sound_head = nn.Parameter(torch.zeros(self.never + 1, dim))
        self.pointer_head = nn.Parameter(torch.zeros(PERIOD, dim))
        self.t3.text_emb.weight.data *= 0.25
        self.t3.speech_emb.weight.data *= 0.25
        self.t3.cond_enc.emotion_adv_fc.weight.data *= 0.25

    @torch.no_grad()
    def random_voice(self) -> Tensor:
        """A new prefix for every batch, so that the model learns to ignore the voice and the exaggeration."""
        tokens = torch.randint(FIRST_PROMPT_ID, SPEECH_START, (1, random.randint(10, 150)))
        prompt = self.t3.speech_emb(tokens) + self.speech_waves[: tokens.shape[1]] @ self.speech_pos_emb
        speaker = F.normalize(torch.randn(1, 256).relu())
        return self.t3.cond_enc(T3Cond(speaker, None, tokens, prompt, 2 * torch.rand(1, 1, 1) ** 2))[0]

    def embed(self, text: list[int], reading: Reading, keep_text: bool) -> Tensor:
        """One example's input rows. Without its text it trains the unconditional row of guidance."""
        sounds, positions = torch.tensor(reading).T
        text_rows = self.t3.text_emb(torch.tensor(text)) * keep_text + self.text_waves[: len(text)] @ self.text_pos_emb
        spoken = self.sound_emb[sounds] + self.pointer_waves[positions % PERIOD] @ self.pointer_emb
        speech_rows = torch.cat([self.sound_emb[self.end].expand(2, -1), spoken])  # Chatterbox feeds the start twice
        steps = (torch.arange(len(speech_rows)) - 1).clamp(min=0)
        return torch.cat([text_rows, speech_rows + self.speech_waves[steps] @ self.speech_pos_emb])

    def forward(self, rows: Tensor, guides: Sequence[Tensor] = ()) -> tuple[Tensor, Tensor]:
        """The Llama stack over a batch whose members share one voice prefix, computed once.

        Returns the hidden states and the loss that pulls the first layers' attention to `guides`.
        """
        voice, llama = self.random_voice(), self.t3.tfmr
        (batch, length, dim), prefix = rows.shape, len(voice)
        positions = torch.cat([torch.arange(prefix), prefix + torch.arange(length).repeat(batch)])
        angles = positions[:, None, None] * llama.rotary_emb.inv_freq
        turn = torch.polar(torch.ones_like(angles), angles)
        mask = torch.full((length, prefix + length), -math.inf).triu(prefix + 1)
        x, guide_loss = torch.cat([voice, rows.flatten(0, 1)]), torch.zeros(())

        def rotated(h: Tensor, weight: Tensor) -> Tensor:
            # Pairing the rotary halves makes the rotation one complex product.
            paired = weight.view(-1, 2, HEAD_SIZE // 2, dim).transpose(1, 2).reshape(dim, dim)
            pairs = torch.view_as_complex((h @ paired.T).view(len(h), -1, HEAD_SIZE // 2, 2))
            return torch.view_as_real(pairs * turn).flatten(2)

        def split(heads: Tensor) -> tuple[Tensor, Tensor]:
            shared, own = heads.split([prefix, batch * length])
            return shared.transpose(0, 1)[None], own.view(batch, length, -1, HEAD_SIZE).transpose(1, 2)

        def norm(h: Tensor) -> Tensor:
            # The gain goes into the next weights, which are smaller than the activations.
            return h * (torch.linalg.vector_norm(h, dim=-1, keepdim=True).square() / dim + 1e-5).rsqrt()

        for index, layer in enumerate(llama.layers):
            attention, mlp, h, gain = layer.self_attn, layer.mlp, norm(x), layer.input_layernorm.weight
            voice_q, q = split(rotated(h, attention.q_proj.weight * gain))
            voice_k, k = split(rotated(h, attention.k_proj.weight * gain))
            voice_v, v = split(F.linear(h, attention.v_proj.weight * gain).view(len(h), -1, HEAD_SIZE))
            k = torch.cat([voice_k.expand(batch, -1, -1, -1), k], 2)
            v = torch.cat([voice_v.expand(batch, -1, -1, -1), v], 2)
            if index < len(guides):
                scores = (q @ k.mT / HEAD_SIZE**0.5 + mask)[..., prefix:]
                guide_loss = guide_loss + F.cross_entropy(scores.flatten(0, 2), guides[index].flatten())
            outputs = (
                F.scaled_dot_product_attention(voice_q, voice_k, voice_v, is_causal=True),
                F.scaled_dot_product_attention(q, k, v, mask),
            )
            x = x + attention.o_proj(torch.cat([output.transpose(1, 2).reshape(-1, dim) for output in outputs]))
            h, gain = norm(x), layer.post_attention_layernorm.weight
            gate = F.silu(F.linear(h, mlp.gate_proj.weight * gain))
            x = x + mlp.down_proj(gate * F.linear(h, mlp.up_proj.weight * gain))
        return (norm(x[prefix:]) * llama.norm.weight).view(batch, length, dim), guide_loss

    @torch.no_grad()
    def export(self) -> T3:
        t3, end, used = self.t3, self.end, self.end * PERIOD
        t3.text_pos_emb.emb.weight[:] = self.text_waves @ self.text_pos_emb
        t3.speech_pos_emb.emb.weight[:] = self.speech_waves @ self.speech_pos_emb
        t3.speech_emb.weight[:used] = (self.sound_emb[:end, None] + self.pointer_waves @ self.pointer_emb).flatten(0, 1)
        t3.speech_emb.weight[SPEECH_START] = self.sound_emb[end]
        t3.speech_head.weight[:] = self.sound_head[self.never] + self.pointer_head.mean(0)
        t3.speech_head.weight[:used] = (self.sound_head[:end, None] + self.pointer_head).flatten(0, 1)
        t3.speech_head.weight[SPEECH_STOP] = self.sound_head[end] + self.pointer_head[0]
        return t3
