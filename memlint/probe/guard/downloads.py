"""What a library downloads into its own cache is the one thing that a trial leaves behind."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from ..patching import Function, wrap_on_import
from .files import FileGuard

_FROM_HUB = "huggingface_hub.file_download:hf_hub_download"
_FROM_URL = "torch.hub:download_url_to_file"
_NOTES = "downloads"


def cache_folders() -> list[str]:
    """Where Hugging Face and torch keep downloads, by their documented variables."""
    given = os.environ.get
    cache = given("XDG_CACHE_HOME") or "~/.cache"
    hugging_face = given("HF_HOME") or f"{cache}/huggingface"
    folders = (
        given("HF_HUB_CACHE") or f"{hugging_face}/hub",
        given("HF_XET_CACHE") or f"{hugging_face}/xet",
        f"{given('TORCH_HOME') or f'{cache}/torch'}/hub/checkpoints",
    )
    found = [os.path.realpath(os.path.expanduser(each)) for each in folders]
    # A cache that is set to the project's own folder must not switch the guard off.
    return [each for each in found if not Path.cwd().is_relative_to(each)]


def let_through(guard: FileGuard) -> None:
    """For the guard in Python, under which native code could not read a download in the overlay."""
    folders = cache_folders()

    def from_hub(original: Function, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("local_dir") or not _lies_in(kwargs.get("cache_dir") or folders[0], folders):
            return original(*args, **kwargs)
        with guard.lifted():
            return original(*args, **kwargs)

    def from_url(original: Function, url: str, dst: str, *args: Any, **kwargs: Any) -> Any:
        if not _lies_in(dst, folders):
            return original(url, dst, *args, **kwargs)
        with guard.lifted():
            os.makedirs(os.path.dirname(dst), exist_ok=True)
            return original(url, dst, *args, **kwargs)

    wrap_on_import(_FROM_HUB, from_hub)
    wrap_on_import(_FROM_URL, from_url)


def note_for_keeping(scratch: str) -> None:
    """For the overlay mount. Each file is noted as it arrived, so that one that the script then changes is not kept."""
    folders = cache_folders()

    def note(*paths: Path) -> None:
        with open(os.path.join(scratch, _NOTES), "a") as notes:
            for path in (each.parent.resolve() / each.name for each in paths):
                if _lies_in(path.parent, folders):
                    notes.write(json.dumps([str(path), path.lstat().st_mtime_ns]) + "\n")

    def from_hub(original: Function, *args: Any, **kwargs: Any) -> Any:
        found = original(*args, **kwargs)
        if isinstance(found, str) and "snapshots" in (link := Path(found)).parts:
            repository = next(each for each in link.parents if each.name == "snapshots").parent
            blob = Path(os.path.normpath(link.parent / os.readlink(link))) if link.is_symlink() else link
            note(link.resolve(), blob, link, *(each for each in repository.glob("refs/**/*") if each.is_file()))
        return found

    def from_url(original: Function, url: str, dst: str, *args: Any, **kwargs: Any) -> None:
        original(url, dst, *args, **kwargs)
        note(Path(dst))

    wrap_on_import(_FROM_HUB, from_hub)
    wrap_on_import(_FROM_URL, from_url)


def noted(scratch: Path) -> dict[str, int]:
    """Each download's path, with the time at which it was last changed."""
    lines = (scratch / _NOTES).read_text().splitlines() if (scratch / _NOTES).exists() else []
    return dict(map(json.loads, reversed(lines)))


def _lies_in(path: Any, folders: list[str]) -> bool:
    return any(Path(os.path.realpath(os.path.expanduser(path))).is_relative_to(each) for each in folders)
