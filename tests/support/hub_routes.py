"""The HTTP side of the stand-in Hub."""

import base64
import contextlib
import hashlib
import json
import math
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import yaml

ID = r"(?P<id>[^/]+/[^/]+)"
ROUTES = {
    "GET /api/whoami-v2": "whoami",
    "GET /api/models": "list_models",
    "GET /api/collections/(?P<slug>.+)": "collection",
    f"GET /api/models/{ID}(?:/revision/(?P<revision>.+))?": "model_info",
    f"GET /api/models/{ID}/auth-check": "auth_check",
    f"GET /api/models/{ID}/tree/(?P<revision>[^/]+)(?:/(?P<folder>.+))?": "tree",
    f"(?:GET|HEAD) /{ID}/resolve/(?P<revision>[^/]+)/(?P<name>.+)": "download",
    "GET /api/(?P<id>datasets/[^/]+/[^/]+)/revision/(?P<revision>.+)": "model_info",
    "GET /api/(?P<id>datasets/[^/]+/[^/]+)/tree/(?P<revision>[^/]+)(?:/(?P<folder>.+))?": "tree",
    "GET /(?P<id>datasets/[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)": "download_range",
    "POST /api/repos/create": "create",
    "DELETE /api/repos/delete": "delete",
    "POST /api/validate-yaml": "validate_card",
    f"PUT /api/models/{ID}/settings": "change_settings",
    f"POST /api/models/{ID}/preupload/main": "preupload",
    rf"POST /{ID}\.git/info/lfs/objects/batch": "plan_uploads",
    "PUT /lfs/(?P<oid>.+)": "upload",
    f"POST /api/models/{ID}/commit/main": "commit",
}


@dataclass
class Reply(Exception):
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def refusal(status, message, code=None):
    headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
    return Reply({"error": message}, status, headers)


def card_data(card):
    header = re.match(r"---\n(.*?)\n---", card, re.DOTALL)
    return (yaml.safe_load(header[1]) if header else None) or {}


def count_parameters(files):
    total = 0
    for name, data in files.items():
        if name.endswith(".safetensors"):
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            total += sum(math.prod(entry["shape"]) for entry in header.values() if "shape" in entry)
    return total


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self):
        self.hub = self.server.hub
        url = urlsplit(self.path)
        request = f"{self.command} {unquote(url.path)}"
        self.query = dict(parse_qsl(url.query))
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.account = self.hub.accounts.get(token)
        fault, headers = self.hub.next_fault(request)
        if callable(fault):
            fault()
        if fault == "stall":
            self.rfile.read(1)  # Returns when the client gives up.
        elif isinstance(fault, int):
            self.send(Reply(b"<html>A page from a gateway</html>", fault, headers))
        elif fault != "drop" and len(self.body) == length:
            reply = self.route(request)
            if fault != "drop-after":
                self.send(reply)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = respond

    def route(self, request):
        for pattern, name in ROUTES.items():
            if match := re.fullmatch(pattern, request):
                try:
                    with self.hub.lock:
                        return getattr(self, name)(**match.groupdict())
                except Reply as reply:
                    return reply
        return refusal(404, "No such route")

    def send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        with contextlib.suppress(ConnectionError):  # Tests kill clients.
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            if not isinstance(reply.body, bytes):
                self.send_header("Content-Type", "application/json")
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    def is_member(self, repo):
        return self.account is not None and self.account.belongs_to(repo.id.split("/")[-2])

    def named(self, id):
        return next(
            (repo for name, repo in self.hub.repos.items() if name.lower() == id.lower()), None
        )

    def find(self, id):
        repo = self.named(id)
        if repo is None or (repo.private and not self.is_member(repo)):
            raise refusal(404 if self.account else 401, "Repository not found", "RepoNotFound")
        return repo

    def find_readable(self, id):
        repo = self.find(id)
        if repo.gated and not (repo.granted and self.account):
            raise refusal(403 if self.account else 401, "Access is restricted", "GatedRepo")
        return repo

    def check_writer(self, id):
        if self.account is None:
            raise refusal(401, "Invalid credentials in Authorization header")
        if not self.account.may_write(id.split("/")[0]):
            raise refusal(403, "You don't have the rights to write here")

    def pin(self, repo, revision):
        sha = repo.sha if revision in (None, "main") else revision
        if sha not in repo.revisions:
            raise refusal(404, "Invalid rev id", "RevisionNotFound")
        return sha

    def describe(self, repo, sha):
        files = repo.revisions[sha]
        card = card_data(files.get("README.md", b"").decode())
        info = {"id": repo.id, "sha": sha, "private": repo.private, "gated": repo.gated}
        info |= {"tags": card.get("tags", []), "siblings": [{"rfilename": name} for name in files]}
        if total := count_parameters(files):
            info["safetensors"] = {"parameters": {"F32": total}, "total": total}
        return info

    def whoami(self):
        if self.account is None:
            raise refusal(401, "Invalid credentials in Authorization header")
        roles = self.account.organisations
        organisations = [{"name": name, "roleInOrg": role} for name, role in roles.items()]
        scoped = [
            {"entity": {"name": name}, "permissions": ["repo.write"]}
            for name in self.account.scopes
        ]
        auth = {"accessToken": {"role": self.account.token_role, "fineGrained": {"scoped": scoped}}}
        return Reply({"name": self.account.name, "orgs": organisations, "auth": auth})

    def list_models(self):
        repos = [
            repo
            for id, repo in sorted(self.hub.repos.items())
            if id.split("/")[0] == self.query.get("author", id.split("/")[0])
            and self.query.get("search", "").lower() in id.lower()
            and (self.is_member(repo) or not repo.private)
        ]
        start = int(self.query.get("cursor", 0))
        end = start + self.hub.page_size
        following = f"{self.hub.url}/api/models?{urlencode(self.query | {'cursor': end})}"
        headers = {"Link": f'<{following}>; rel="next"'} if end < len(repos) else {}
        return Reply([self.describe(repo, repo.sha) for repo in repos[start:end]], 200, headers)

    def collection(self, slug):
        if slug not in self.hub.collections:
            raise refusal(404, "Collection not found")
        entries = [("paper", "1508.07909"), *(("model", id) for id in self.hub.collections[slug])]
        items = [
            {"_id": str(position), "id": id, "type": kind, "position": position}
            for position, (kind, id) in enumerate(entries)
        ]
        about = {"title": slug, "owner": {"name": slug.split("/")[0]}, "theme": "green"}
        about |= {"lastUpdated": "2025-01-01T00:00:00.000Z", "position": 0, "upvotes": 0}
        return Reply({"slug": slug, "items": items, "private": False} | about)

    def model_info(self, id, revision):
        repo = self.find(id)
        return Reply(self.describe(repo, self.pin(repo, revision)))

    def auth_check(self, id):
        self.find_readable(id)
        return Reply({})

    def tree(self, id, revision, folder):
        repo = self.find(id)
        entries = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in repo.revisions[self.pin(repo, revision)].items()
            if folder is None or name.startswith(f"{folder}/")
        ]
        if not entries:
            raise refusal(404, "Entry not found", "EntryNotFound")
        return Reply(entries)

    def download(self, id, revision, name):
        repo = self.find_readable(id)
        sha = self.pin(repo, revision)
        data = repo.revisions[sha].get(name)
        if data is None:
            reply = refusal(404, "Entry not found", "EntryNotFound")
        else:
            reply = Reply(data, 200, {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'})
        reply.headers["X-Repo-Commit"] = sha
        return reply

    def download_range(self, id, revision, name):
        reply = self.download(id, revision, name)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        return Reply(reply.body[first : last + 1], 206) if reply.status == 200 else reply

    def create(self):
        request = json.loads(self.body)
        id = f"{request['organization']}/{request['name']}"
        self.check_writer(id)
        answer = {"url": f"{self.hub.url}/{id}"}
        if self.named(id):
            return Reply(answer | {"error": "You already created this model repo"}, 409)
        private = request.get("visibility") == "private" or request.get("private", False)
        self.hub.add_model(id, private=private, granted=True)
        return Reply(answer)

    def delete(self):
        request = json.loads(self.body)
        id = f"{request['organization']}/{request['name']}"
        self.check_writer(id)
        del self.hub.repos[self.find(id).id]
        return Reply({})

    def validate_card(self):
        try:
            name = str(card_data(json.loads(self.body)["content"]).get("license_name"))
            if " " in name:
                raise yaml.YAMLError(f'"license_name" with value "{name}" fails to match')
        except yaml.YAMLError as error:
            return Reply({"errors": [{"message": str(error)}]}, 400)
        return Reply({})

    def change_settings(self, id):
        self.check_writer(id)
        repo = self.find(id)
        repo.gated = json.loads(self.body).get("gated", repo.gated)
        return Reply({})

    def preupload(self, id):
        self.check_writer(id)
        self.find(id)
        files = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if file["path"].endswith(".safetensors") else "regular",
                "shouldIgnore": False,
            }
            for file in json.loads(self.body)["files"]
        ]
        return Reply({"files": files})

    def plan_uploads(self, id):
        self.check_writer(id)
        objects = json.loads(self.body)["objects"]
        if sum(entry["size"] for entry in objects) > self.hub.storage_bytes:
            return Reply({"message": "Private repository storage limit reached"}, 403)
        for entry in objects:
            if entry["oid"] not in self.hub.large_files:
                entry["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{entry['oid']}"}}
        return Reply({"objects": objects})

    def upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise refusal(400, "The upload does not match its hash")
        self.hub.large_files[oid] = self.body
        return Reply()

    def commit(self, id):
        self.check_writer(id)
        repo = self.find(id)
        header, *lines = (json.loads(line)["value"] for line in self.body.splitlines())
        if header.get("parentCommit", repo.sha) != repo.sha:
            raise refusal(412, "A commit has happened since. Please refresh and try again.")
        files = {
            line["path"]: self.hub.large_files[line["oid"]]
            if "oid" in line
            else base64.b64decode(line["content"])
            for line in lines
        }
        sha = self.hub.record_commit(repo, header["summary"], files)
        return Reply({"commitUrl": f"{self.hub.url}/{repo.id}/commit/{sha}", "commitOid": sha})
