"""As much of the Hugging Face Hub as its client needs to fetch a model, on loopback."""

import json
import re
from hashlib import sha1, sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

GATED = "someone/gated"


class MockHub(ThreadingHTTPServer):
    def __init__(self, models):
        """`models` has, for each name, the folder of each revision."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.models, self.served, self.url = models, [], f"http://127.0.0.1:{self.server_port}"

    def weights_served(self):
        return [revision for revision, file in self.served if file.endswith(".safetensors")]


def _commit(revision):
    return sha1(revision.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path.removeprefix("/api/models").strip("/")
        if not (asked := re.fullmatch(r"(.+?)/(refs|revision|resolve)/?(.*)", path)):
            return self.answer(404, b"")
        name, action, rest = asked[1], asked[2], asked[3].split("/")
        if name == GATED:
            return self.answer(401, b"", {"X-Error-Code": "GatedRepo"})
        if (revisions := self.server.models.get(name)) is None:
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        if action == "refs":
            branches = [{"name": r, "ref": r, "targetCommit": _commit(r)} for r in revisions]
            return self.answer(200, {"branches": branches, "tags": [], "converts": []})
        revision = next((r for r in revisions if rest[0] in (r, _commit(r))), None)
        if revision is None:
            return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        folder, commit = revisions[revision], {"X-Repo-Commit": _commit(revision)}
        if action == "revision":
            files = [{"rfilename": file.name} for file in folder.iterdir()]
            return self.answer(200, {"id": name, "sha": _commit(revision), "siblings": files})
        if not (folder / rest[1]).exists():
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound", **commit})
        if self.command == "GET":
            self.server.served.append((revision, rest[1]))
        data = (folder / rest[1]).read_bytes()
        return self.answer(200, data, {"ETag": f'"{sha256(data).hexdigest()}"', **commit})

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in {"Content-Length": str(len(data)), **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass
