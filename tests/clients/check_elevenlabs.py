"""ElevenLabs' SDK over TLS, on which its `convert_realtime` insists."""

import struct

from common import KEY, RACHEL, TEXT, TOKENS, URL, keep
from elevenlabs import VoiceSettings
from elevenlabs.client import ElevenLabs

sdk = ElevenLabs(base_url=URL, api_key=KEY)
speech = b"".join(sdk.text_to_speech.convert(RACHEL, text=TEXT))
keep("ElevenLabs' SDK, convert", speech, "mp3")
live = sdk.text_to_speech.convert_realtime(RACHEL, text=iter(TOKENS), model_id="eleven_flash_v2_5")
keep("ElevenLabs' SDK, convert_realtime", b"".join(live), "mp3")
call = b"".join(sdk.text_to_speech.convert_realtime(RACHEL, text=iter(TOKENS), output_format="ulaw_8000"))
keep("ElevenLabs' SDK, ulaw_8000", struct.pack(">4s5I", b".snd", 24, len(call), 1, 8000, 1) + call, "au")

voice = sdk.voices.ivc.create(name="Ada", files=[speech]).voice_id
sdk.voices.settings.update(voice, request=VoiceSettings(speed=0.9))
assert sdk.voices.get(voice).settings.speed == 0.9
# The demo model can neither clone nor convert, so only the lengths are checked.
assert len(b"".join(sdk.text_to_speech.stream(voice, text=TEXT, output_format="ulaw_8000"))) > 8000
converted = b"".join(sdk.speech_to_speech.convert(voice, audio=speech))
assert 0.9 < len(converted) / len(speech) < 1.1
sdk.voices.delete(voice)
assert [voice.voice_id for voice in sdk.voices.search().voices] == ["default"]
