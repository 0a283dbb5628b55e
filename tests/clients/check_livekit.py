"""LiveKit's OpenAI and ElevenLabs plugins."""

import asyncio

from common import INTERRUPTED, KEY, TEXT, TOKENS, URL, check_words, keep_samples
from livekit.agents import APIConnectOptions, utils
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.plugins import elevenlabs, openai

ONCE = APIConnectOptions(max_retry=0, timeout=60)  # a retry would hide a fault


async def gather(name, stream):
    frames = [audio.frame async for audio in stream]
    keep_samples(f"LiveKit, {name}", b"".join(bytes(frame.data) for frame in frames), frames[0].sample_rate)
    return frames


async def whole(name, tts):
    async with tts, tts.synthesize(TEXT, conn_options=ONCE) as stream:
        await gather(name, stream)


async def conversation(name, tts):
    """It speaks, is interrupted, and speaks again."""
    async with tts:
        async with tts.stream(conn_options=ONCE) as stream:
            stream.push_text(INTERRUPTED * 2)
            await anext(stream)
        async with tts.stream(conn_options=ONCE) as stream:
            for token in TOKENS:
                stream.push_text(token)
                await asyncio.sleep(0.3)  # so slowly that each sentence is a request of its own
            stream.end_input()
            frames = await gather(name, stream)
    words = [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
    check_words([(word, word.start_time) for word in words], sum(frame.duration for frame in frames))


async def main():
    server = {"base_url": f"{URL}/v1", "api_key": KEY}
    async with utils.http_context.open():
        await whole("OpenAI", openai.TTS(**server))
        await whole("OpenAI with tts-1", openai.TTS(**server, model="tts-1", speed=1.1))
        await whole("ElevenLabs over HTTP", elevenlabs.TTS(**server))
        await conversation("ElevenLabs", elevenlabs.TTS(**server))
        await conversation("ElevenLabs at 8 kHz", elevenlabs.TTS(**server, encoding="pcm_8000"))


asyncio.run(main())
