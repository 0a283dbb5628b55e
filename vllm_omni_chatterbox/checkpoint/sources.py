"""Places that hold a model's files: a folder, or a repository on the hub."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.variants import GRAPHEME_FILE, ORIGINAL, Variant
from vllm_omni_chatterbox.errors import HubUnavailableError


@dataclass(frozen=True)
class Source:
    label: str
    names: Collection[str]
    fetch: Callable[[str], Path]
    is_local: bool = False
    variant: Variant | None = None  # if these are its published files

    def first_of(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name in self.names), None)


def folder_source(folder: Path) -> Source:
    names = {path.name for path in folder.iterdir() if path.is_file()}
    return Source(str(folder), names, folder.joinpath, is_local=True)


def published_source(variant: Variant) -> Source:
    """Resemble's files at a pinned revision. Once they are cached, the hub is not asked again."""
    names = (*variant.published_files, *([GRAPHEME_FILE] if variant is ORIGINAL else []))  # for its fine-tunes
    return replace(_repository_source(variant.repository, variant.revision, names), variant=variant)


def hub_source(repository: str) -> Source:
    from huggingface_hub import HfApi, constants

    try:
        info = HfApi().model_info(repository)
    except Exception as error:
        cached = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]), "snapshots")
        if snapshots := sorted(cached.glob("*"), key=lambda path: path.stat().st_mtime):
            return folder_source(snapshots[-1])
        raise _unavailable(f"{repository} is no folder here, and the hub did not list it", repository, error) from error
    return _repository_source(repository, info.sha, {file.rfilename for file in info.siblings or []})


def _repository_source(repository: str, revision: str | None, names: Collection[str]) -> Source:
    def fetch(name: str) -> Path:
        from vllm_omni_chatterbox.checkpoint.download import download

        try:
            return download(repository, name, revision)
        except Exception as error:  # the client's errors have no common base
            raise _unavailable(f"{name} could not be downloaded from {repository}", repository, error) from error

    return Source(repository, names, fetch)


def _unavailable(what: str, repository: str, error: BaseException) -> HubUnavailableError:
    # The client wraps a refusal in an error that blames the connection.
    while getattr(error, "response", None) is None and error.__cause__ is not None:
        error = error.__cause__
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    reason = f"the hub answered HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    if response is not None and response.headers.get("X-Error-Code") == "GatedRepo":
        remedy = f"It is gated: accept its terms at https://huggingface.co/{repository}, then {log_in}"
    elif status in (401, 403):
        remedy = f"Check the name, and if the repository is private or gated, {log_in}"
    else:
        remedy = "Check the name and the connection, and run this again: a download goes on from where it broke off"
    return HubUnavailableError(
        f"{what} ({reason}). {remedy}. Or give a folder that holds the files as --model or --base, "
        "or try the small model named demo."
    )
