"""Saved files in a folder or on the Hugging Face hub, behind one interface."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recwiz_tok.checks import check_names
from recwiz_tok.errors import RecwizError, StoreError

DOWNLOAD_OPTIONS = ("subfolder", "revision", "token", "cache_dir", "force_download", "local_files_only", "proxies")
UPLOAD_OPTIONS = (
    "subfolder", "revision", "token", "private", "commit_message", "commit_description", "create_pr", "parent_commit"
)  # fmt: skip
_REPO_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_DOWNLOADS_AT_ONCE = 8
# The hub gives up on a commit that takes it a minute, and advises about this many files.
_FILES_A_COMMIT = 100
_COMMIT_ATTEMPTS = 3


class MissingFileError(StoreError, FileNotFoundError):
    """The folder or repository was reached, and the file is not in it."""


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _reason(error: BaseException, repo_id: str, revision: str | None) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        return f"that is no valid name for a hub repository. {error}"
    if isinstance(error, errors.GatedRepoError):
        return "the repository is gated; ask for access on its page, and log in or pass token="
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"it is neither a folder nor a hub repository that you have access to (HTTP {_status(error)}); "
            "check the name and your token"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo_id} has no branch, tag or commit called {revision!r}"
    if isinstance(error, errors.DisabledRepoError):
        return "the hub has disabled this repository"
    if not isinstance(error, errors.HfHubHTTPError):
        return f"cannot reach the hub: {error}"
    meanings: dict[int | None, str] = {
        401: "the hub does not accept your token",
        403: "your token has no permission for this",
        412: "someone else changed the repository meanwhile",
        429: "the hub has had too many requests from you; try again later",
    }
    meaning = meanings.get(_status(error), "the hub answered with an error")
    return f"{meaning} (HTTP {': '.join(filter(None, (str(_status(error)), error.server_message)))})"


@contextmanager
def _explained(action: str, repo_id: str, revision: str | None) -> Iterator[None]:
    """Report whatever the hub's client raises as one error that names the cause."""
    from huggingface_hub import errors

    causes = (errors.HTTPError, errors.HFValidationError, errors.OfflineModeIsEnabled)
    try:
        yield
    except RecwizError:
        raise
    except Exception as error:
        # The client wraps a refusal, such as a 403, in an error that blames the connection.
        for cause in (error, error.__cause__):
            if isinstance(cause, causes):
                raise StoreError(f"cannot {action} {repo_id}: {_reason(cause, repo_id, revision)}") from error
        if isinstance(error, errors.LocalEntryNotFoundError):
            reason = error.__cause__ or "downloads are switched off"
            raise StoreError(f"cannot {action} {repo_id}: it is not cached, and {reason}") from error
        raise


def fetch_each(fetch: Callable[[str], Path], names: Sequence[str]) -> list[Path]:
    """Several downloads at a time. After a failure, no more are begun."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        return list(pool.map(fetch, names))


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
            as_id = "" if is_path else ", nor a hub id of the form owner/name"
            raise MissingFileError(f"{source} is not a folder{as_id}")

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

    def fetch_all(self, names: Sequence[str]) -> list[Path]:
        """Call `fetch` first, which settles the commit that they all come from."""
        return list(map(self.fetch, names)) if self.is_local else fetch_each(self.fetch, names)

    def beside(self, fetched: Path, folder: str) -> list[str]:
        """The names of the files at the top, where `fetched` is, and of those in one folder there."""
        names = [path.relative_to(fetched.parent).as_posix() for path in fetched.parent.glob("*")]
        names += [f"{folder}/{path.name}" for path in (fetched.parent / folder).glob("*")]
        if not self.is_local and not self._options.get("local_files_only"):
            from huggingface_hub import HfApi, errors

            where: dict[str, Any] = {key: self._options.get(key) for key in ("repo_type", "revision", "token")}
            try:
                info: Any = HfApi().repo_info(self.source, **where)
            except (errors.HTTPError, errors.OfflineModeIsEnabled):
                # As for downloads, the cache stands in for a hub that cannot be asked.
                return sorted(names)
            remote = _within(self._subfolder, [file.rfilename for file in info.siblings or ()])
            names = [name for name in remote if posixpath.dirname(name) in ("", folder)]
        return sorted(names)

    def _download(self, name: str) -> Path:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        remote = posixpath.join(self._subfolder.strip("/"), name)
        missing = MissingFileError(f"{remote} is missing from the hub repository {self.source}")
        with _explained("load", self.source, self._options.get("revision")):
            try:
                path = Path(hf_hub_download(self.source, remote, **self._options))
            except errors.RemoteEntryNotFoundError:
                raise missing from None
            except errors.LocalEntryNotFoundError as error:
                where = {key: self._options.get(key) for key in ("cache_dir", "revision", "repo_type")}
                # A mirror may answer a plain 404, which the client takes for a failure to connect.
                if _status(error.__cause__) == 404 or try_to_load_from_cache(self.source, remote, **where) is not None:
                    raise missing from None
                raise
        # The cache names a snapshot after its commit. Staying on it keeps a concurrent push from mixing files.
        self._options["revision"] = path.parents[remote.count("/")].name
        return path


def _within(subfolder: str, names: Sequence[str]) -> list[str]:
    start = posixpath.join(subfolder.strip("/"), "")
    return [name.removeprefix(start) for name in names if name.startswith(start)]


class Upload:
    """Writes to one folder of a hub repository, which is made if there is none. Names are relative to that folder."""

    def __init__(self, repo_id: str, repo_type: str, options: Mapping[str, Any]) -> None:
        from huggingface_hub import HfApi

        check_names(options, UPLOAD_OPTIONS)
        self._api, self._options = HfApi(token=options.get("token")), dict(options)
        self._subfolder = posixpath.normpath(f"/{options.get('subfolder') or ''}").strip("/")
        self._where: dict[str, Any] = {"repo_id": repo_id, "repo_type": repo_type, "revision": options.get("revision")}
        self._pull_request: Any = None

    def _head(self) -> str:
        return str(self._api.repo_info(**self._where).sha)

    def fetch(self, name: str) -> Path:
        """A file as the repository has it now."""
        from huggingface_hub import hf_hub_download

        return Path(
            hf_hub_download(filename=posixpath.join(self._subfolder, name), token=self._api.token, **self._where)
        )

    def _create(self) -> None:
        from huggingface_hub.errors import RevisionNotFoundError

        repo_id, repo_type, branch = self._where.values()
        private = self._options.get("private")
        repo_id = self._api.create_repo(repo_id, repo_type=repo_type, private=private, exist_ok=True).repo_id
        self._where["repo_id"] = repo_id
        try:
            self._head()
        except RevisionNotFoundError:
            if branch.startswith("refs/"):
                raise
            self._api.create_branch(repo_id, repo_type=repo_type, branch=branch, exist_ok=True)

    def _commit(self, files: Mapping[str, Path], deleted: Sequence[str], parent: str | None, note: str = "") -> Any:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        added = [CommitOperationAdd(posixpath.join(self._subfolder, name), path) for name, path in files.items()]
        create_pr = bool(self._options.get("create_pr")) and self._pull_request is None
        # The hub would pass over, in silence, a file that the repository's .gitignore names.
        self._api.preupload_lfs_files(**self._where, additions=added, create_pr=create_pr, gitignore_content="")
        commit = self._api.create_commit(
            **self._where,
            operations=[*added, *(CommitOperationDelete(posixpath.join(self._subfolder, name)) for name in deleted)],
            commit_message=(self._options.get("commit_message") or "Upload with recwiz_tok") + note,
            commit_description=self._options.get("commit_description"),
            create_pr=create_pr,
            parent_commit=parent,
        )
        if commit.pr_url:
            self._pull_request, self._where["revision"] = commit, commit.pr_revision
        elif first := self._pull_request:
            commit.pr_url, commit.pr_revision, commit.pr_num = first.pr_url, first.pr_revision, first.pr_num
        return commit

    def replace(
        self,
        parts: Mapping[str, Path],
        entry_points: Callable[[set[str]], Mapping[str, Path]],
        is_stale: Callable[[str], object],
    ) -> Any:
        """Put new data in place of the old, so that a push that fails anywhere leaves the old whole.

        Args:
            parts: Files that are named after their content, which no reader sees until an entry point names them.
            entry_points: From the names that are there, the files that switch to the new data. They go in the last
                commit, which also deletes what `is_stale` and is not part of the new data.
        """
        with _explained("push to", self._where["repo_id"], self._where["revision"]):
            self._create()
            if (expected := self._options.get("parent_commit")) and not self._head().startswith(expected):
                raise StoreError(
                    f"cannot push to {self._where['repo_id']}: it is no longer at parent_commit={expected}"
                )
            names, sent = list(parts), set()
            while len(names) > _FILES_A_COMMIT:
                batch, names = names[:_FILES_A_COMMIT], names[_FILES_A_COMMIT:]
                sent.update(batch)
                note = f" ({len(sent)} of {len(parts)} parts)"
                commit = self._commit({name: parts[name] for name in batch}, (), expected, note)
                expected = expected and commit.oid
            for attempts_left in reversed(range(1 if expected else _COMMIT_ATTEMPTS)):
                head = expected or self._head()
                listed = self._api.list_repo_files(**self._where | {"revision": head})
                there = set(_within(self._subfolder, listed))
                # Another push may have deleted parts that were sent earlier.
                files = {name: path for name, path in parts.items() if name not in sent or name not in there}
                files |= entry_points(there)
                try:
                    return self._commit(files, sorted(filter(is_stale, there - parts.keys() - files.keys())), head)
                except OSError as error:
                    if _status(error) not in (409, 412) or not attempts_left:
                        raise
