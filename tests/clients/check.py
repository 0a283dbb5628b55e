"""Runs LiveKit's and Pipecat's own client packages against a running server. `run` beside it sets them up."""

import asyncio
import os
import sys
from types import SimpleNamespace

TEXT = "The weather is very nice today."
KEY = os.environ.get("CHATTERBOX_API_KEY", "none")

# Pipecat imports its resampler at once, and uses it only when rates differ. Here both sides have 24 kHz.
sys.modules["pipecat_resampler"] = SimpleNamespace(Resampler=object, StreamResampler=object)


async def livekit(url, **settings):
    from livekit.plugins import openai

    async with openai.TTS(base_url=url, api_key=KEY, **settings).synthesize(TEXT) as stream:
        return sum([audio.frame.duration async for audio in stream])


async def pipecat(service):
    from pipecat.frames.frames import ErrorFrame, TTSAudioRawFrame, TTSSpeakFrame
    from pipecat.tests.utils import SleepFrame, run_test

    down, up = await run_test(
        service, frames_to_send=[TTSSpeakFrame(TEXT), SleepFrame(6)], expected_down_frames=None, expected_up_frames=None
    )
    assert not [frame for frame in (*down, *up) if isinstance(frame, ErrorFrame)]
    return sum(len(frame.audio) / 2 / frame.sample_rate for frame in down if isinstance(frame, TTSAudioRawFrame))


async def pipecat_http(url):
    from pipecat.services.openai.tts import OpenAITTSService

    return await pipecat(OpenAITTSService(base_url=url, api_key=KEY, sample_rate=24000))


async def pipecat_realtime(url):
    from pipecat.services.openai.tts import OpenAIRealtimeTTSService

    socket = url.replace("http", "ws", 1) + "/realtime"
    return await pipecat(OpenAIRealtimeTTSService(base_url=socket, api_key=KEY, sample_rate=24000))


async def main(url):
    checks = {
        "LiveKit, server-sent events": lambda: livekit(url),
        "LiveKit, tts-1": lambda: livekit(url, model="tts-1", speed=1.1),
        "Pipecat, OpenAITTSService": lambda: pipecat_http(url),
        "Pipecat, OpenAIRealtimeTTSService": lambda: pipecat_realtime(url),
    }
    for name, check in checks.items():
        seconds = await check()
        assert 1 < seconds < 5, f"{name} got {seconds:.1f} s of audio"
        print(f"PASS  {name}: {seconds:.1f} s of audio")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1].rstrip("/") + "/v1"))
