"""Fetches a `ref_audio`. Anything but inline data needs the operator's leave, by vLLM's own flags."""

import asyncio
import base64
import binascii
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from urllib3.util import parse_url
from vllm.connections import HTTPConnection
from vllm.exceptions import VLLMClientError, VLLMValidationError
from vllm.multimodal.media import MediaConnector, MediaIO

from vllm_omni_chatterbox.audio.decode import MAX_CLIP_BYTES, check_clip_size
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.voices.store import read_clip

FETCH_SECONDS = 10
DATA_URL = "data:audio/wav;base64,..."


async def fetch_reference(url: str, model_config: Any) -> bytes:
    hosts, folder = model_config.allowed_media_domains, model_config.allowed_local_media_path
    scheme = url[:6].lower()
    is_remote, is_inline = scheme.startswith(("http:", "https:")), scheme.startswith("data:")
    with blame("ref_audio"):
        if is_remote:
            if parse_url(url).host not in (hosts or []):  # to vLLM, no list means any host
                raise ValueError(f"send a data URL ({DATA_URL}); a host must be in --allowed-media-domains")
        elif not is_inline:
            if not folder:
                raise ValueError(f"send a data URL ({DATA_URL}); local files need --allowed-local-media-path")
            url = url if scheme.startswith("file:") else Path(url).absolute().as_uri()
        connector = MediaConnector(None, _CONNECTION, allowed_local_media_path=folder, allowed_media_domains=hosts)
        try:
            async with asyncio.timeout(FETCH_SECONDS if is_remote else None):
                return await connector.load_from_url_async(url, _ClipBytes())
        except NotImplementedError as error:
            raise ValueError(f"a data URL must look like {DATA_URL}") from error
        except VLLMValidationError as error:
            raise ValueError(f"the clip is larger than {MAX_CLIP_BYTES // 2**20} MB") from error
        except VLLMClientError as error:  # its full message names vLLM's field for images
            raise ValueError(f"it could not be fetched ({error.args[0]})") from error
        except (aiohttp.ClientError, OSError) as error:
            raise ValueError(f"it could not be fetched ({type(error).__name__})") from error


class _NoRedirects(HTTPConnection):
    """A redirect could lead past the list of hosts."""

    async def get_async_response(self, url: str, **options: Any) -> Any:
        response = await (await super().get_async_response(url, **options | {"allow_redirects": False}))
        if response.status != HTTPStatus.OK:
            response.close()
            raise aiohttp.ClientResponseError(response.request_info, (), status=response.status)
        return response


class _ClipBytes(MediaIO):
    """Leaves decoding to us, since vLLM's decoder takes other formats and has other limits."""

    def get_max_bytes(self) -> int:
        return MAX_CLIP_BYTES

    def load_bytes(self, data: bytes) -> bytes:
        return data

    def load_base64(self, media_type: str, data: str) -> bytes:
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except binascii.Error as error:
            raise ValueError(f"the data URL is not valid base64 ({error})") from error

    def load_file(self, filepath: Path) -> bytes:
        if not filepath.is_file():
            raise ValueError("there is no such file under --allowed-local-media-path")
        check_clip_size(filepath.stat().st_size)
        return read_clip(filepath)


_CONNECTION = _NoRedirects()
