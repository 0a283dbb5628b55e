"""Downloads into the hub client's cache, and goes on from where an earlier run broke off.

The client itself resumes only within one run: when that ends, it deletes what it had.
"""

import hashlib
import re
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.file_download import http_get, repo_folder_name
from huggingface_hub.utils import build_hf_headers

SHA256 = re.compile("[0-9a-f]{64}")  # the hub's tag for a large file


def download(repository: str, name: str, revision: str | None) -> Path:
    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    url = hf_hub_url(repository, name, revision=revision)
    metadata = get_hf_file_metadata(url)
    if metadata.etag and SHA256.fullmatch(metadata.etag):
        blobs = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"), "blobs")
        _complete(blobs / metadata.etag, url, metadata.size, name)
    return Path(hf_hub_download(repository, name, revision=revision))  # which finds the blob, and links to it


def _complete(blob: Path, url: str, size: int | None, name: str) -> None:
    partial = blob.with_suffix(".incomplete")
    lock = Path(constants.HF_HUB_CACHE, ".locks", blob.parents[1].name, f"{blob.name}.lock")  # the client's own
    blob.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if blob.exists():
            return
        with partial.open("a+b") as file:
            if size is None or file.tell() > size:
                file.seek(file.truncate(0))
            headers = build_hf_headers()
            http_get(url, file, resume_size=file.tell(), headers=headers, expected_size=size, displayed_filename=name)
        with partial.open("rb") as file:
            is_whole = hashlib.file_digest(file, "sha256").hexdigest() == blob.name
        if not is_whole:
            partial.unlink()
            raise OSError("what arrived does not match its checksum, and was discarded")
        partial.rename(blob)
