"""As much of the Hugging Face hub's HTTP interface as pushing and loading need, on 127.0.0.1."""

import base64
import hashlib
import json
import multiprocessing
import os
import re
import textwrap
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = r"([\w.-]+/[\w.-]+)"


class Repo:
    def __init__(self, files=None):
        self.commits, self.refs = {}, {}
        self.commit(files or {})

    def commit(self, files, ref="main"):
        self.refs[ref] = commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        return commit

    def files(self, ref="main"):
        return self.commits[self.refs[ref]]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def snapshot(self, kind, name, revision):
        """A repository and one of its commits, or None after answering that there is none."""
        repo = self.server.repos.get((kind, name))
        if repo is None or (name.startswith("private/") and self.headers.get("Authorization") != "Bearer secret"):
            return self.reply({}, 401, X_Error_Code="RepoNotFound")
        commit = repo.refs.get(unquote(revision), revision)
        return (repo, commit) if commit in repo.commits else self.reply({}, 404, X_Error_Code="RevisionNotFound")

    def is_refused(self):
        if refusal := self.server.before(self.command, self.path):
            self.reply({}, refusal[0], **refusal[1])
        return bool(refusal)

    def do_GET(self):
        path = urlsplit(self.path).path
        if self.is_refused():
            return
        if match := re.fullmatch(rf"/(datasets/)?{REPO}/resolve/([^/]+)/(.+)", path):
            if found := self.snapshot("dataset" if match[1] else "model", match[2], match[3]):
                repo, commit = found
                if (content := repo.commits[commit].get(unquote(match[4]))) is None:
                    return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
                self.reply(content, ETag=f'"{hashlib.sha1(content).hexdigest()}"', X_Repo_Commit=commit)
        elif "/xet-write-token/" in path:
            access = {"casUrl": self.server.url, "accessToken": "none", "exp": 2**32}
            self.reply(access, X_Xet_Cas_Url=self.server.url, X_Xet_Access_Token="none", X_Xet_Token_Expiration=2**32)
        elif match := re.fullmatch(rf"/api/(model|dataset)s/{REPO}(?:/(tree|revision)/([^/]+).*)?", path):
            if found := self.snapshot(match[1], match[2], match[4] or "main"):
                repo, commit = found
                files = repo.commits[commit]
                tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0"} for name in files]
                info = {"id": match[2], "sha": commit, "siblings": [{"rfilename": name} for name in files]}
                self.reply(tree if match[3] == "tree" else info)
        else:
            self.reply({}, 404)

    do_HEAD = do_GET

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def do_POST(self):
        body, path = self.body(), urlsplit(self.path).path
        if self.is_refused():
            return
        if path == "/api/repos/create":
            request = json.loads(body)
            kind, name = request.get("type") or "model", f"{request['organization']}/{request['name']}"
            self.server.repos.setdefault((kind, name), Repo())
            return self.reply({"url": self.page(kind, name)})
        if not path.startswith("/api/"):
            # Xet's own store, in its oldest and simplest form.
            is_known = path.startswith(("/v1/xorbs/", "/v1/shards"))
            return self.reply({"was_inserted": True, "result": 1}, 200 if is_known else 404)
        if not (match := re.fullmatch(rf"/api/(model|dataset)s/{REPO}/(preupload|commit|branch)/(.+)", path)):
            return self.reply({})
        repo, ref = self.server.repos[match[1], match[2]], unquote(match[4])
        if match[3] == "branch":
            repo.refs.setdefault(ref, repo.refs["main"])
            self.reply({})
        elif match[3] == "preupload":
            self.preupload(json.loads(body), repo.files(ref))
        else:
            self.commit(list(map(json.loads, body.splitlines())), repo, ref, self.page(match[1], match[2]))

    def page(self, kind, name):
        return f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}"

    def preupload(self, request, there):
        ignored = request.get("gitIgnore", there.get(".gitignore", b"").decode()).split()
        files = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if self.server.large and file["path"].endswith(".bin") else "regular",
                "shouldIgnore": any(fnmatch(file["path"], pattern) for pattern in ignored),
            }
            for file in request["files"]
        ]
        self.reply({"files": files})

    def commit(self, lines, repo, ref, page):
        if lines[0]["value"].get("parentCommit", repo.refs[ref]) != repo.refs[ref]:
            return self.reply({}, 412)
        files, answer = dict(repo.files(ref)), {}
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.server.large[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        if "create_pr" in parse_qs(urlsplit(self.path).query):
            number = len(repo.refs)
            ref, answer = f"refs/pr/{number}", {"pullRequestUrl": f"{page}/discussions/{number}"}
        commit = repo.commit(files, ref)
        self.reply(answer | {"commitOid": commit, "commitUrl": f"{page}/commit/{commit}"})


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # By kind and name.
        self.repos = {}
        # Called with each request's method and path. It may give a status and headers to refuse it with.
        self.before = lambda method, path: None
        # If set, shards go through Xet, as on the hub. Its chunks are not decoded: this has the files, by SHA-256.
        self.large = {}


@contextmanager
def running():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


_names = {}


def _enter(url, folder):
    # The client reads these when it is imported. Without the switch, it uploads as it does by default.
    os.environ.update(HF_ENDPOINT=url, HF_HOME=f"{folder}/home", HF_HUB_DISABLE_PROGRESS_BARS="1")
    for name in ("HF_HUB_DISABLE_XET", "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
        os.environ.pop(name, None)
    os.chdir(folder)
    from huggingface_hub import constants

    assert url == constants.ENDPOINT and not constants.HF_HUB_DISABLE_XET


def _run(code):
    try:
        exec(textwrap.dedent(code), _names)
    except BaseException as error:
        # Not every error can be pickled. The traceback travels as text.
        raise AssertionError(repr(error)) from error


@contextmanager
def client(server, folder):
    """A function that runs code in one other process, whose hub is `server`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (server.url, str(folder))) as pool:
        yield lambda code: pool.submit(_run, code).result()
