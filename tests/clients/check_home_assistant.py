"""Home Assistant itself: it discovers the server, adds it, and has text spoken whole and from a stream."""

import asyncio
import logging
import tempfile

from common import OUT, TEXT, TOKENS, keep
from homeassistant import auth, bootstrap, config_entries, core, loader, setup
from homeassistant.components import tts
from homeassistant.exceptions import HomeAssistantError

ENTITY = "tts.chatterbox"


async def tokens():
    for token in TOKENS:
        yield token
        await asyncio.sleep(0.05)


async def discover(hass):
    async with asyncio.timeout(40):
        while not (flows := hass.config_entries.flow.async_progress_by_handler("wyoming")):
            await asyncio.sleep(0.2)
    assert flows[0]["context"]["source"] == "zeroconf"
    added = await hass.config_entries.flow.async_configure(flows[0]["flow_id"], {})
    assert added["data"] == {"host": "192.0.2.1", "port": 10200}, added
    await hass.async_block_till_done()


async def check(hass):
    await discover(hass)
    entity = tts.get_engine_instance(hass, ENTITY)
    assert [voice.voice_id for voice in entity.async_get_supported_voices("en")] == ["default"]
    keep("Home Assistant, whole", (await entity.async_get_tts_audio(TEXT, "en", {"voice": "default"}))[1])

    stream = tts.async_create_stream(hass, ENTITY, "en", {"voice": "default", "preferred_format": "wav"})
    stream.async_set_message_stream(tokens())
    keep("Home Assistant, streamed", b"".join([part async for part in stream.async_stream_result()]))

    try:
        await entity.async_get_tts_audio(TEXT, "en", {"voice": "nobody"})
    except HomeAssistantError as error:
        assert "no voice named 'nobody'" in error.translation_placeholders["error"]
    else:
        raise AssertionError("an unknown voice was not refused")


async def main():
    hass = core.HomeAssistant(tempfile.mkdtemp(dir=OUT))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    try:
        # Its own start-up would also load the front end, and some thirty other integrations.
        hass.config_entries = config_entries.ConfigEntries(hass, {})
        await bootstrap.async_load_base_functionality(hass)
        hass.auth = await auth.auth_manager_from_config(hass, [], [])
        for domain in ("homeassistant", "zeroconf"):
            assert await setup.async_setup_component(hass, domain, {})
        await hass.async_start()
        await check(hass)
    finally:
        await hass.async_stop(force=True)


logging.basicConfig(level=logging.INFO)
asyncio.run(main())
