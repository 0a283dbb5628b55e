"""Places that hold a model's files: a folder, or a repository on the hub."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.errors import HubUnavailableError


@dataclass(frozen=True)
class Source:
    label: str
    names: Collection[str]
    fetch: Callable[[str], Path]


def folder_source(folder: Path) -> Source:
    return Source(str(folder), {path.name for path in folder.iterdir() if path.is_file()}, folder.joinpath)


def published_source(variant: Variant) -> Source:
    """Resemble's files at a pinned revision. Once they are cached, the hub is not asked again."""
    return _repository_source(variant.repository, variant.revision, variant.published_files)


def hub_source(repository: str) -> Source:
    from huggingface_hub import HfApi, constants

    try:
        info = HfApi().model_info(repository)
    except Exception as error:
        cached = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]), "snapshots")
        if snapshots := sorted(cached.glob("*"), key=lambda path: path.stat().st_mtime):
            return folder_source(snapshots[-1])
        raise _unavailable(f"{repository} is no folder here, and the hub did not list it", error) from error
    return _repository_source(repository, info.sha, {file.rfilename for file in info.siblings or []})


def _repository_source(repository: str, revision: str | None, names: Collection[str]) -> Source:
    def fetch(name: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # the client's errors have no common base
            raise _unavailable(f"{name} could not be downloaded from {repository}", error) from error

    return Source(repository, names, fetch)


def _unavailable(what: str, error: BaseException) -> HubUnavailableError:
    # The client wraps a refusal in an error that blames the connection.
    while getattr(error, "response", None) is None and error.__cause__ is not None:
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    reason = f"the hub answered HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
    return HubUnavailableError(
        f"{what} ({reason}). Check the connection and HF_TOKEN, give a folder that holds the files "
        "as the model, or try the small model named demo."
    )
