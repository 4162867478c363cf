"""Saved files in a folder or on the Hugging Face hub, behind one interface."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from recwiz_tok.checks import check_names
from recwiz_tok.errors import StoreError

DOWNLOAD_OPTIONS = ("subfolder", "revision", "token", "cache_dir", "force_download", "local_files_only")
_REPO_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class MissingFileError(StoreError, FileNotFoundError):
    """The folder or repository was reached, and the file is not in it."""


class Files:
    """The files of a folder or, if there is no folder of that name, of a hub repository at one commit."""

    def __init__(
        self, source: str | os.PathLike[str], repo_type: str, *, subfolder: str | None = "", **options: Any
    ) -> None:
        check_names(options, DOWNLOAD_OPTIONS)
        self.source, self._subfolder = os.fspath(source), subfolder or ""
        self._options: dict[str, Any] = options | {"repo_type": repo_type}
        self.is_local = os.path.isdir(source)
        self.folder = Path(source, self._subfolder)
        # A path object, or a name under a folder that exists, is a mistyped path and not a repository.
        is_path = isinstance(source, os.PathLike) or (
            os.path.isdir(os.path.dirname(self.source)) and repo_type == "dataset"
        )
        if not self.is_local and (is_path or os.path.exists(source) or not _REPO_ID.fullmatch(self.source)):
            raise MissingFileError(f"{source} is not a folder")

    @classmethod
    def taking(cls, source: str | os.PathLike[str], repo_type: str, options: dict[str, Any]) -> Files:
        """With the download options, which are taken out of `options`."""
        return cls(source, repo_type, **{name: options.pop(name) for name in DOWNLOAD_OPTIONS if name in options})

    def fetch(self, name: str) -> Path:
        path = self.folder / name
        if not self.is_local:
            return self._download(name)
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise MissingFileError(f"{path} is missing") from None
        return path

    def optional(self, name: str) -> Path | None:
        try:
            return self.fetch(name)
        except MissingFileError:
            return None

    def _download(self, name: str) -> Path:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        remote = "/".join(filter(None, (self._subfolder.strip("/"), name)))
        try:
            path = Path(hf_hub_download(self.source, remote, **self._options))
        except errors.RemoteEntryNotFoundError:
            raise MissingFileError(f"{remote} is missing from the hub repository {self.source}") from None
        except errors.LocalEntryNotFoundError as error:
            where = {key: self._options.get(key) for key in ("cache_dir", "revision", "repo_type")}
            # A mirror may answer a plain 404, which the client takes for a failure to connect.
            is_absent = getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404
            if is_absent or try_to_load_from_cache(self.source, remote, **where) is not None:
                raise MissingFileError(f"{remote} is missing from the hub repository {self.source}") from None
            cause = error.__cause__ or "downloads are switched off"
            raise StoreError(f"cannot reach the hub for {self.source}, and {remote} is not cached: {cause}") from error
        except errors.RepositoryNotFoundError as error:
            raise StoreError(
                f"{self.source} is neither a folder nor a hub repository that you have access to "
                f"(HTTP {error.response.status_code}); check the name and your token"
            ) from error
        # The cache names a snapshot after its commit. Staying on it keeps a concurrent push from mixing files.
        self._options["revision"] = path.parents[remote.count("/")].name
        return path


def push(
    folder: Path,
    repo_id: str,
    repo_type: str,
    stale: list[str],
    *,
    subfolder: str = "",
    token: str | bool | None = None,
    private: bool | None = None,
    **commit_options: Any,
) -> Any:
    """Upload a folder in one commit, which also deletes what matches `stale` and is not being replaced."""
    from huggingface_hub import HfApi

    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
    if (branch := commit_options.get("revision")) and branch != "main" and not branch.startswith("refs/"):
        api.create_branch(repo_id, repo_type=repo_type, branch=branch, exist_ok=True)
    return api.upload_folder(
        repo_id=repo_id,
        repo_type=repo_type,
        folder_path=folder,
        path_in_repo=subfolder or None,
        delete_patterns=stale,
        **commit_options,
    )
