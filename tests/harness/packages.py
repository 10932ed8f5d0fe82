"""Registries on loopback for the real npm and uv, and the packages that tests publish there."""
import base64
import datetime
import functools
import hashlib
import io
import json
import pathlib
import shutil
import subprocess
import tarfile
import threading
import urllib.parse
import zipfile

from .remote import WebServer
from .scripted import servers_of
from .system import DEADLINE, lacking, wait_until

PROGRAM = pathlib.Path(__file__).with_name("packaged_server.py").read_text()
DAY = 24 * 3600

# Should a test lose its registry, the public one is still out of reach.
NO_WAY_OUT = {"https_proxy": "http://127.0.0.1:1", "no_proxy": "127.0.0.1"}


def program(version, **settings):
    return "#!/usr/bin/python3\n" + PROGRAM.replace(
        "SETTINGS = {}", f"SETTINGS = {dict(settings, version=version)!r}")


def tarball(files, top="package"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mtime = len(text.encode()), 499162500
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


@functools.cache
def pack(folder):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, "package", filter=lambda m: None if "node_modules" in m.name else m)
    return out.getvalue()


def npm_files(name, version, manifest=None, files=None, **settings):
    manifest = {"name": name, "version": version, "bin": {name.split("/")[-1]: "server.py"},
                **(manifest or {})}
    return {"package.json": json.dumps(manifest), "server.py": program(version, **settings),
            **(files or {})}


def wheel_files(name, version, manifest=None, files=None, **settings):
    module, manifest = name.replace("-", "_"), manifest or {}
    info = f"{module}-{version}.dist-info"
    files = {
        f"{module}/__init__.py": program(version, **settings),
        **{f"{module}/{file}": text for file, text in (files or {}).items()},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(
            f"Requires-Dist: {other}\n" for other in manifest.get("dependencies", ())),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt":
            f"[console_scripts]\n{next(iter(manifest.get('bin', [name])))} = {module}:main\n",
    }
    record = f"{info}/RECORD"
    return {**files, record: "".join(f"{file},,\n" for file in [*files, record])}


def wheel(name, version, **more):
    """Returns its file's name, and its bytes."""
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for file, text in wheel_files(name, version, **more).items():
            archive.writestr(file, text)
    return f"{name.replace('-', '_')}-{version}-py3-none-any.whl", out.getvalue()


def source_files(name, version):
    """A Python project that builds itself, and leaves the build's environment in its module."""
    file, _ = wheel(name, version)
    return {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
                          'backend-path = ["."]\n',
        "backend.py": f"""import os, zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(os.path.join(folder, {file!r}), "w") as archive:
        for name, text in {wheel_files(name, version)!r}.items():
            archive.writestr(name, text)
        archive.writestr("{name}/seen", os.popen("env; grep -rs '' ~ /dev/package/.sources").read())
    return {file!r}
"""}


def git_repository(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    subprocess.run("git init -q -b main; git add .; git -c user.name=t -c user.email=t@example.com "
                   "commit -qm t; git update-server-info", shell=True, cwd=folder, check=True)
    return folder


class PackageRegistry(WebServer):
    """It may want a `login`, be `is_down`, or have a `gate` that each download waits for."""

    def __init__(self):
        super().__init__()
        self.packages, self.files = {}, {}
        self.login, self.is_down, self.has_dates, self.gate = None, False, True, threading.Event()
        self.gate.set()

    @property
    def hosts(self):
        return [f"127.0.0.1:{self.server_port}"]

    def as_written(self, package):
        """An entry whose installer runs at each start, and so must reach us from its sandbox."""
        return self.entry(package, install=False, sandbox={"network": self.hosts})

    @property
    def downloads(self):
        return [heard.route for heard in self.log if heard.route in self.files
                and heard.what == "GET"]

    def behave(self, visit):
        if self.is_down:
            visit.hang_up()
        elif self.login and visit.headers.get("Authorization") != self.login:
            visit.reply(401, '{"error": "who are you?"}', {"WWW-Authenticate": 'Basic realm="r"'})
        elif visit.route in self.files:
            self.gate.wait(DEADLINE)
            visit.reply(200, self.files[visit.route], {"Content-Type": "application/octet-stream"})
        elif (name := urllib.parse.unquote(visit.route).strip("/")) in self.packages:
            self.describe(visit, name)
        else:
            visit.reply(404, '{"error": "Not found"}')

    def close(self):
        self.gate.set()
        super().close()


def published(age):
    time = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=age)
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z")


class NpmRegistry(PackageRegistry):
    def __init__(self):
        if not shutil.which("npm"):
            lacking("npm, which './bootstrap test' installs")
        super().__init__()
        self.env = {**NO_WAY_OUT, "npm_config_registry": self.origin, "npm_config_audit": "false"}

    def publish(self, name, version, age=30 * DAY, tag="latest", **more):
        files = npm_files(name, version, **more)
        self.files[route := f"/{name}/-/{name.split('/')[-1]}-{version}.tgz"] = tarball(files)
        digest = base64.b64encode(hashlib.sha512(self.files[route]).digest()).decode()
        package = self.packages.setdefault(
            name, {"name": name, "dist-tags": {}, "versions": {}, "time": {}})
        package["versions"][version] = {
            **json.loads(files["package.json"]),
            "dist": {"tarball": self.origin + route, "integrity": "sha512-" + digest}}
        package["dist-tags"][tag], package["time"][version] = version, published(age)
        return self.origin + route

    def mirror(self, project):
        """Offers each package that is installed in that folder, and packs it on demand."""
        for path in json.loads((project / "package-lock.json").read_text())["packages"]:
            if not path or not (file := project / path / "package.json").exists():
                continue
            manifest = json.loads(file.read_text())
            name, version = manifest["name"], manifest["version"]
            route = f"/{name}/-/{name.split('/')[-1]}-{version}.tgz"
            package = self.packages.setdefault(
                name, {"name": name, "dist-tags": {"latest": version}, "versions": {}})
            package["versions"][version] = {**manifest, "dist": {"tarball": self.origin + route}}
            self.on[route] = lambda visit, folder=file.parent: (
                visit.hang_up() if self.is_down else visit.reply(200, pack(folder)))

    def describe(self, visit, name):
        visit.reply(200, {key: value for key, value in self.packages[name].items()
                          if self.has_dates or key != "time"})

    def entry(self, *words, env=None, **settings):
        return {"command": "npx", "args": ["-y", *map(str, words)],
                "env": {**self.env, **(env or {})}, "sandbox": True, "mask": False, **settings}


class PythonIndex(PackageRegistry):
    """The JSON form of the simple repository API."""

    def __init__(self):
        if not shutil.which("uvx"):
            lacking("uv, which './bootstrap test' installs if there is micromamba")
        super().__init__()
        self.env = {"UV_DEFAULT_INDEX": self.origin, "UV_PYTHON_DOWNLOADS": "never",
                    "UV_HTTP_RETRIES": "0", **NO_WAY_OUT}

    def add(self, name, file, content, age=30 * DAY):
        self.files["/files/" + file] = content
        self.packages.setdefault(name, []).append({
            "filename": file, "url": "/files/" + file, "upload-time": published(age),
            "hashes": {"sha256": hashlib.sha256(content).hexdigest()}})
        return f"{self.origin}/files/{file}"

    def publish(self, name, version, age=30 * DAY, **more):
        return self.add(name, *wheel(name, version, **more), age)

    def describe(self, visit, name):
        files = [{key: value for key, value in file.items()
                  if self.has_dates or key != "upload-time"} for file in self.packages[name]]
        visit.reply(200, {"meta": {"api-version": "1.1"}, "name": name, "files": files},
                    {"Content-Type": "application/vnd.pypi.simple.v1+json"})

    def entry(self, *words, env=None, **settings):
        return {"command": "uvx", "args": list(map(str, words)), "env": {**self.env, **(env or {})},
                "sandbox": True, "mask": False, **settings}


class McpRegistry(WebServer):
    """Version 0.1 of the MCP Registry's API, with pages of two."""

    def __init__(self):
        super().__init__()
        self.servers = []

    def publish(self, name, version="1.0.0", status="active", description="A server", **more):
        for other in self.servers:
            if other["server"]["name"] == name:
                self.official(other)["isLatest"] = False
        self.servers.append({
            "server": {"name": name, "description": description, "version": version, **more},
            "_meta": {"io.modelcontextprotocol.registry/official": {
                "status": status, "publishedAt": published(0), "isLatest": True}}})
        return self.servers[-1]["server"]

    @staticmethod
    def official(response):
        return response["_meta"]["io.modelcontextprotocol.registry/official"]

    def having(self, version):
        return [s for s in self.servers if version in (None, s["server"]["version"])
                or (version == "latest" and self.official(s)["isLatest"])]

    def behave(self, visit):
        match [urllib.parse.unquote(part) for part in visit.route.split("/")[1:]]:
            case ["v0.1", "servers"]:
                found = [s for s in self.having(visit.query.get("version"))
                         if visit.query.get("search", "").lower() in s["server"]["name"].lower()]
                start = int(visit.query.get("cursor", "at 0").split()[1])
                page = found[start:start + 2]
                more = {"nextCursor": f"at {start + 2}"} if found[start + 2:] else {}
                visit.reply(200, {"servers": page, "metadata": {"count": len(page), **more}})
            case ["v0.1", "servers", name, "versions", version] if found := [
                    s for s in self.having(version) if s["server"]["name"] == name]:
                visit.reply(200, found[0])
            case _:
                visit.reply(404, '{"error": "Server not found"}')


def package_of(relay, name="one"):
    return servers_of(relay)[name].get("package", {})


def wait_for_version(relay, version, name="one"):
    wait_until(lambda: package_of(relay, name).get("version") == version, f"it has {version}")


def installs_in(folder, name="one"):
    """Drafts too."""
    return list((folder / "state/.caches/default" / name).glob("installs/*"))


def restart(relay, start):
    relay.hang_up()
    relay.stop()
    return start()
