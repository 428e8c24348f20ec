"""A loopback stand-in for the Hugging Face Hub: enough of it to push and to download."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import unquote

from http_stub import serve

TOKEN = "hf_stand_in"


def _json(value):
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()


def _error(status, code):
    return status, {"X-Error-Code": code}, b""


class Hub:
    def __init__(self):
        self.url, self.requests = None, []
        self.refs = defaultdict(dict)
        self.commits = {}
        self.private, self.gated = set(), set()

    def commit(self, repo, files, branch="main"):
        sha = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[sha] = self.commits.get(self.refs[repo].get(branch), {}) | files
        self.refs[repo] |= {branch: sha, sha: sha}
        return sha

    def add_folder(self, repo, folder, branch="main"):
        return self.commit(repo, {path.name: path.read_bytes() for path in folder.iterdir()}, branch)

    def files(self, repo, revision="main"):
        return self.commits[self.refs[repo][revision]]

    def reply(self, request):
        path = request.path.partition("?")[0]
        known = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":
            return _json({})
        if request.method == "POST" and not known:
            return _error(401, "Unauthorized")
        if path == "/api/repos/create":
            return self._create(json.loads(request.body))
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+))?/?(.*)", path)
        if not route or route[1] not in self.refs or (route[1] in self.private and not known):
            return _error(404, "RepoNotFound")
        repo, action, revision, name = route[1], route[2], unquote(route[3] or "main"), unquote(route[4])
        if repo in self.gated:
            return _error(403, "GatedRepo")
        if action == "branch":
            self.refs[repo].setdefault(revision, self.refs[repo]["main"])
            return _json({})
        if revision not in self.refs[repo]:
            return _error(404, "RevisionNotFound")
        sha, files = self.refs[repo][revision], self.files(repo, revision)
        if action == "preupload":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return _json({"files": [{"path": f["path"], **mode} for f in json.loads(request.body)["files"]]})
        if action == "commit":
            added = [
                row["value"] for row in map(json.loads, request.body.splitlines()) if row["key"] == "file"
            ]
            sha = self.commit(repo, {f["path"]: base64.b64decode(f["content"]) for f in added}, revision)
            links = {
                "commitUrl": f"{self.url}/{repo}/commit/{sha}",
                "pullRequestUrl": f"{self.url}/{repo}/discussions/1",
            }
            return _json(links | {"commitOid": sha})
        if action in (None, "revision"):
            return _json({"id": repo, "sha": sha, "siblings": [{"rfilename": name} for name in files]})
        if action == "tree" and (inside := [n for n in files if not name or n.startswith(f"{name}/")]):
            return _json([{"type": "file", "path": n, "size": len(files[n]), "oid": sha} for n in inside])
        if action != "resolve" or name not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha}, b""
        return 200, {"ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"', "X-Repo-Commit": sha}, files[name]

    def _create(self, body):
        repo = f"{body.get('organization') or 'user'}/{body['name']}"
        if repo not in self.refs:
            self.commit(repo, {})
            if body.get("private") or body.get("visibility") == "private":
                self.private.add(repo)
        return _json({"url": f"{self.url}/{repo}"})


@contextmanager
def stand_in():
    hub = Hub()
    with serve(hub.reply) as server:
        hub.url, hub.requests = server.url, server.requests
        yield hub
