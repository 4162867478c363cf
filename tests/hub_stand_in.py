"""As much of the Hugging Face hub's HTTP interface as pushing and loading need, on 127.0.0.1."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = r"([\w.-]+/[\w.-]+)"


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

    def snapshot(self, kind, repo, revision):
        """A commit and its files, or None after answering that there is none."""
        commits = self.server.repos.get((kind, repo))
        if commits is None or (repo.startswith("private/") and self.headers.get("Authorization") != "Bearer secret"):
            return self.reply({}, 401, X_Error_Code="RepoNotFound")
        commit = list(commits)[-1] if revision == "main" else revision
        return (commit, commits[commit]) if commit in commits else self.reply({}, 404, X_Error_Code="RevisionNotFound")

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if match := re.fullmatch(rf"/(datasets/)?{REPO}/resolve/(\w+)/(.+)", path):
            if found := self.snapshot("dataset" if match[1] else "model", match[2], match[3]):
                commit, files = found
                if match[4] not in files:
                    return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
                self.reply(files[match[4]], ETag=f'"{hashlib.sha1(files[match[4]]).hexdigest()}"', X_Repo_Commit=commit)
        elif match := re.fullmatch(rf"/api/(model|dataset)s/{REPO}(?:/(tree|revision)/(\w+).*)?", path):
            if found := self.snapshot(match[1], match[2], match[4] or "main"):
                commit, files = found
                tree = [
                    {"type": "file", "path": name, "size": len(content), "oid": "0"} for name, content in files.items()
                ]
                info = {"id": match[2], "sha": commit, "siblings": [{"rfilename": name} for name in files]}
                self.reply(tree if match[3] == "tree" else info)
        else:
            self.reply({}, 404)

    do_HEAD = do_GET

    def do_POST(self):
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path).path
        home = f"http://127.0.0.1:{self.server.server_port}"
        if path == "/api/repos/create":
            request = json.loads(body)
            kind, repo = request.get("type") or "model", f"{request['organization']}/{request['name']}"
            self.server.repos.setdefault((kind, repo), {"0" * 40: {}})
            return self.reply({"url": f"{home}/{'datasets/' * (kind == 'dataset')}{repo}"})
        match = re.fullmatch(rf"/api/(model|dataset)s/{REPO}/(preupload|commit)/main", path)
        if not match:
            return self.reply({})
        if match[3] == "preupload":
            files = json.loads(body)["files"]
            return self.reply(
                {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
            )
        commits = self.server.repos[match[1], match[2]]
        files = dict(list(commits.values())[-1])
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        commit = f"{len(commits):040x}"
        commits[commit] = files
        self.reply(
            {
                "commitOid": commit,
                "commitUrl": f"{home}/{'datasets/' * (match[1] == 'dataset')}{match[2]}/commit/{commit}",
            }
        )


@contextmanager
def running():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.repos = {}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
