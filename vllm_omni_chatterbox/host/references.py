"""Fetches a `ref_audio`. Anything but inline data needs the operator's leave, by vLLM-Omni's own flags."""

import asyncio
import base64
import binascii
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import httpx

from vllm_omni_chatterbox.audio.decode import check_clip_size
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.voices.store import read_clip

FETCH_SECONDS = 10


async def fetch_reference(url: str, model_config: Any) -> bytes:
    with blame("ref_audio"):
        scheme = url[:6].lower()
        if scheme.startswith(("http:", "https:")):
            return await _download(url, model_config.allowed_media_domains or [])
        if scheme.startswith("data:"):
            return await asyncio.to_thread(_inline, url)
        path = unquote(url[len("file://") :]) if scheme.startswith("file:") else url
        return await asyncio.to_thread(_local, path, model_config.allowed_local_media_path)


def _inline(url: str) -> bytes:
    header, _, encoded = url.partition(",")
    if not header.endswith(";base64"):
        raise ValueError("a data URL must look like data:audio/wav;base64,...")
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except binascii.Error as error:
        raise ValueError(f"the data URL is not valid base64 ({error})") from error


def _local(path: str, allowed: str | None) -> bytes:
    if not allowed:
        raise ValueError("send a data URL (data:audio/wav;base64,...); local files need --allowed-local-media-path")
    try:
        file = Path(path).resolve()
        if not file.is_relative_to(Path(allowed).resolve()) or not file.is_file():
            raise ValueError("there is no such file under --allowed-local-media-path")
        check_clip_size(file.stat().st_size)
    except OSError as error:
        raise ValueError(f"the path cannot be read: {error.strerror}") from error
    return read_clip(file)


async def _download(url: str, allowed_hosts: Sequence[str]) -> bytes:
    data = bytearray()
    try:
        if httpx.URL(url).host not in allowed_hosts:
            raise ValueError("send a data URL (data:audio/wav;base64,...); a host must be in --allowed-media-domains")
        # No redirects, which could lead past the list.
        async with asyncio.timeout(FETCH_SECONDS), httpx.AsyncClient() as client, client.stream("GET", url) as response:
            if response.status_code != httpx.codes.OK:
                raise ValueError(f"its server answered HTTP {response.status_code}")
            async for part in response.aiter_bytes():
                data += part
                check_clip_size(len(data))
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        raise ValueError(f"it could not be fetched ({type(error).__name__})") from error
    return bytes(data)
