"""Places that hold a model's files: a folder, or a repository on the hub."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.variants import GRAPHEME_FILE, ORIGINAL, Variant
from vllm_omni_chatterbox.errors import CheckpointError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileSource:
    label: str
    names: Collection[str]
    fetch: Callable[[str], Path]
    is_local: bool = False
    variant: Variant | None = None  # if these are its published files
    mark_complete: Callable[[], None] = lambda: None  # all that the model needs from here has been fetched

    def first_of(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name in self.names), None)


def folder_source(folder: Path) -> FileSource:
    names = {path.name for path in folder.iterdir() if path.is_file()}
    return FileSource(str(folder), names, folder.joinpath, is_local=True)


def published_source(variant: Variant) -> FileSource:
    """Resemble's files at a pinned revision. Once they are cached, the hub is not asked again."""
    names = (*variant.published_files, *([GRAPHEME_FILE] if variant is ORIGINAL else []))  # for its fine-tunes
    return replace(_repository_source(variant.repository, variant.revision, names), variant=variant)


def hub_source(repository: str) -> FileSource:
    """The main branch. If the hub does not list it, the cached revision that it last named."""
    from vllm_omni_chatterbox.checkpoint import hub

    try:
        revision, names = hub.list_main(repository)
    except CheckpointError as error:
        if not (snapshots := hub.cached_main(repository)):
            raise
        if len(snapshots) > 1:
            raise CheckpointError(
                f"the hub did not list {repository}, and the cache does not say which of its revisions is the main "
                f"one. Run this once online, or give one of them as --model: {', '.join(map(str, snapshots))}"
            ) from error
        logger.info("The hub did not list %s, so its cached revision %.7s is used", repository, snapshots[0].name)
        return folder_source(snapshots[0])
    source = _repository_source(repository, revision, names)
    return replace(source, mark_complete=lambda: hub.record_main(repository, revision))


def _repository_source(repository: str, revision: str, names: Collection[str]) -> FileSource:
    def fetch(name: str) -> Path:
        from vllm_omni_chatterbox.checkpoint import hub

        return hub.download(repository, name, revision)

    return FileSource(repository, names, fetch)
