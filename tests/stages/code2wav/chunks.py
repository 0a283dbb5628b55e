from vllm_omni_chatterbox.stages.code2wav.deadlines import Batch, Chunk


def chunk(tokens, *, first=False, whole=False):
    return Chunk(tokens, whole, 2 * (250 + tokens), (tokens - 7 * first) / 25)


def chosen(deadlines, waiting, now, max_frames=9999):
    return list(deadlines.choose(waiting, max_frames, now).chunks)


def deliver(deadlines, chunks, started, now):
    deadlines.ran(Batch(chunks), started, now, paused=False)
