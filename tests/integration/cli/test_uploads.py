"""`submit --upload`, over real HTTP."""

import hashlib
import os
import shutil
import tarfile
from dataclasses import replace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relgate.adapters.files.upload_files import DraftName
from relgate.cli.common.client import Client
from relgate.cli.remote import uploading
from relgate.service.admin.backups import back_up, restore
from relgate.service.admin.upload_retention import remove_old_uploads
from tests.support.browser import served
from tests.support.fleet import eventually
from tests.support.in_process_server import ADMIN_TOKEN, InProcessServer, ok, report

PLAN = "{product: demo, suites: {unit: {kind: gpu-test, gpus: 0, uses: wheels, commands: [run]}}}"
KEY = "a" * 64
DAY = 86400


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def configure(server, **changes):
    server.services.settings = replace(server.services.settings, **changes)


def stored(server):
    return {it.read_bytes() for it in (server.folder / "data/uploads/files").glob("*")}


@pytest.fixture
def submit(server, cli, tmp_path_factory):
    """Builds these files in a folder that the server may not read, and submits them."""
    server.plan(PLAN)
    server.host("a")
    project = tmp_path_factory.mktemp("project")

    def run(files=None, version="1.0", flags=("--upload",)):
        if files is not None:
            shutil.rmtree(run.dist, ignore_errors=True)
            for name, content in files.items():
                (run.dist / name).parent.mkdir(parents=True, exist_ok=True)
                (run.dist / name).write_bytes(content)
        (project / "c.yaml").write_text(f"product: demo\nversion: {version}\nwheels: dist")
        return cli("submit", project / "c.yaml", *flags)

    run.dist = project / "dist"
    return run


def id_in(done):
    assert done.code == 0, done.err
    return done.out.split()[-1]


def test_a_worker_gets_the_uploaded_bytes_and_known_files_are_skipped(server, submit):
    files = {"a.bin": b"one", "sub/é b.bin": b"two", "empty": b""}
    assert "or send the files with `--upload`" in submit(files, flags=()).err

    first = id_in(submit())
    server.tick()
    host = server.hosts["a"]
    [part] = host.held[host.claim_all()[0]]["inputs"]["parts"]
    fetched = {
        it["path"]: host.send("GET", f"/inputs/{first}/{it['sha256']}").content
        for it in part["files"]
    }
    again, changed = submit(), submit(files | {"a.bin": b"uno"})

    assert fetched == files
    assert id_in(again) == first
    assert "Uploaded 0 files (0 bytes); the server already had 3" in again.err
    assert "Uploaded 1 file (3 bytes); the server already had 2" in changed.err
    assert server.gate(first)["superseded_by"] == id_in(changed)


def test_a_checksum_file_that_contradicts_an_upload_blocks(server, submit):
    candidate = id_in(submit({"a.bin": b"one", "SHA256SUMS": f"{KEY}  a.bin\n".encode()}))
    server.tick()
    host = server.hosts["a"]
    [part] = host.held[host.claim_all()[0]]["inputs"]["parts"]

    assert [it["path"] for it in part["files"] if it["fault"]] == ["a.bin"]
    assert server.gate(candidate)["verdict"] != "passed"


def test_a_broken_connection_resumes_where_the_server_got_to(server, submit, monkeypatch):
    content, offsets = os.urandom(5 * 2**20), []

    class Breaking(httpx.HTTPTransport):
        def handle_request(self, request):
            if request.method == "PUT":
                offsets.append(int(request.url.params["offset"]))
                if len(offsets) == 1:
                    request.stream = CutOff(request.stream)
            return super().handle_request(request)

    class CutOff(httpx.SyncByteStream):
        def __init__(self, whole):
            self.chunks = iter(whole)

        def __iter__(self):
            yield from (next(self.chunks) for _ in range(3))
            drafts = server.services.uploads.drafts
            eventually(lambda: any(it.stat().st_size > 2**20 for it in drafts.glob("*")))
            raise httpx.WriteError("connection reset")

    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with (
        served(server.app) as url,
        httpx.Client(base_url=url, headers=headers, transport=Breaking()) as http,
    ):
        monkeypatch.setattr(Client, "connect", lambda url, token: Client(http))
        done = submit({"big": content})

    assert "resuming big" in done.err
    assert 2**20 < offsets[-1] <= 3 * 2**20
    assert stored(server) == {content}


@pytest.mark.parametrize("is_same_file", [True, False])
def test_a_later_run_resumes_and_never_keeps_another_files_start(server, submit, is_same_file):
    content = bytes(2**20)
    submit({"big": content}, flags=())
    key = uploading._LocalFile.at(submit.dist / "big").key
    start = bytes(1000) if is_same_file else b"x" * 1000
    cut = server.http.put(f"/v1/uploads/files/{key}", params={"size": 2**20}, content=start)

    done = submit()

    assert cut.json()["reason"] == "cut-off"
    assert ("resumed after 1000 bytes" in done.err) == is_same_file
    assert stored(server) == {content}


def test_any_split_of_a_file_is_stored_whole_by_either_of_two_servers(server):
    with InProcessServer(server.folder) as other:

        @settings(max_examples=10)
        @given(st.lists(st.binary(min_size=1, max_size=9), min_size=1, max_size=4))
        def check(pieces):
            whole, offset = b"".join(pieces), 0
            for at, piece in enumerate(pieces):
                asked = {"size": len(whole), "offset": offset}
                http = (server, other)[at % 2].http
                answer = http.put(f"/v1/uploads/files/{KEY}", params=asked, content=piece)
                offset += len(piece)
            assert answer.json() == {"sha256": sha256(whole)}
            assert whole in stored(server)

        check()


def test_a_draft_takes_only_the_bytes_that_continue_it(server):
    def put(content, token=ADMIN_TOKEN, **asked):
        headers, params = {"Authorization": f"Bearer {token}"}, {"size": 4} | asked
        path = f"/v1/uploads/files/{KEY}"
        return server.http.put(path, params=params, content=content, headers=headers).json()

    assert put(b"12345")["reason"] == "too-large"
    assert put(b"12")["reason"] == "cut-off"
    assert put(b"4", offset=3)["reason"] == "wrong-offset"
    assert put(b"xx", server.token("pipeline"), offset=2)["reason"] == "wrong-offset"
    [draft] = [it for it in server.services.uploads.drafts.iterdir() if it.stat().st_size]
    with server.services.uploads.open_draft(DraftName(draft.name[:64], 4)):
        assert put(b"34", offset=2)["reason"] == "upload-busy"
    assert put(b"34", offset=2, sha256=KEY)["reason"] == "checksum-mismatch"
    assert stored(server) == set()


@pytest.mark.parametrize("path", ["../x", "a/../../x", "/etc/x", "a//b", "", "a\0b", "a\nb"])
def test_a_path_cannot_leave_its_part(server, path):
    digest = ok(server.http.put(f"/v1/uploads/files/{KEY}?size=1", content=b"x"))["sha256"]

    answer = server.http.post("/v1/uploads/parts", json={"files": {path: digest}})

    assert (answer.status_code, answer.json()["reason"]) == (422, "bad-source")


def test_nothing_is_submitted_that_the_server_lacks_or_that_a_link_leads_to(server, submit):
    submit({"a.bin": b"one"}, flags=())
    (submit.dist / "link").symlink_to("../c.yaml")
    unknown = {"product": "demo", "version": "1", "wheels": "upload://../../relgate.db"}

    assert "is outside the part" in submit().err
    assert "lacks a" in server.http.post("/v1/uploads/parts", json={"files": {"a": KEY}}).text
    assert "no such upload" in server.http.post("/v1/candidates", json=unknown).text
    assert (stored(server), server.get("/v1/candidates")["candidates"]) == (set(), [])


def test_limits_refuse_before_any_byte_is_sent(server, submit):
    configure(server, max_upload_bytes=6, upload_quota_bytes=10)
    id_in(submit({"a": b"12345"}))

    assert "b is too large: it has 7 bytes" in submit({"b": b"1234567"}).err
    assert "5 bytes of the server's quota of 10 bytes" in submit({"b": b"123", "c": b"4567"}).err
    assert server.http.put(f"/v1/uploads/files/{KEY}?size=6", content=b"123456").status_code == 507
    assert submit({"same": b"12345"}, "2.0").code == 0
    configure(server, upload_quota_bytes=0)
    assert "takes no uploads" in submit({"b": b"1"}).err
    assert stored(server) == {b"12345"}


def test_a_full_disk_is_refused_clearly_and_left_with_room(disk, server, submit, monkeypatch):
    small = disk("data/uploads")
    with small.full():
        assert "the server's disk is too full" in submit({"a": bytes(2**20)}).err
        monkeypatch.setattr(server.services.uploads, "require_room", lambda _: None)
        assert "disk filled up during the upload" in submit().err
        assert [*server.services.uploads.drafts.iterdir()] == []
    assert submit().code == 0


def test_retention_keeps_what_baselines_and_running_candidates_need(server, submit):
    def tested(version, content, outcome=lambda spec: None):
        candidate = id_in(submit({"f": content, "shared": b"shared"}, version))
        server.work(outcome)
        return candidate

    tested("0.8", b"old pass")
    tested("0.9", b"baseline of the shipped")
    tested("1.0", b"shipped")
    ok(server.http.put("/v1/releases/demo/1.0/shipped", params={"channel": "dev"}))
    failed = tested("1.1", b"failed", lambda spec: report(failed=["t"]))
    tested("1.2", b"last pass")
    id_in(submit({"f": b"running"}, "1.3"))
    server.now += 15 * DAY
    ok(server.http.put(f"/v1/uploads/files/{KEY}?size=5", content=b"fresh"))
    before = stored(server)

    with server.services.files.held():
        remove_old_uploads(server.services, 14 * DAY)
    assert stored(server) == before
    remove_old_uploads(server.services, 14 * DAY)

    assert before - stored(server) == {b"old pass", b"failed"}
    assert [*server.services.uploads.drafts.iterdir()] == []
    assert failed in submit({"f": b"failed", "shared": b"shared"}, "1.1").out
    remove_old_uploads(server.services, 14 * DAY)
    assert b"failed" in stored(server)


def test_a_restored_server_in_another_folder_serves_the_uploads(server, submit, tmp_path_factory):
    candidate = id_in(submit({"a": b"one"}))
    server.tick()
    server.http.put(f"/v1/uploads/files/{KEY}?size=9", content=b"draft")
    elsewhere = tmp_path_factory.mktemp("restored")
    (server.folder / "data/server.lock").touch()

    back_up(server.folder / "data", None, elsewhere / "backup", server.now)
    restore(elsewhere / "backup", elsewhere / "data", None, server.now, nothing_lost=True)

    with tarfile.open(elsewhere / "backup") as backup, InProcessServer(elsewhere) as restored:
        assert not [name for name in backup.getnames() if "drafts" in name]
        path = f"/v1/candidates/{candidate}/inputs/{sha256(b'one')}"
        assert restored.http.get(path).content == b"one"


def test_uploads_are_stored_and_removed_on_each_database(tmp_path, database_url):
    with InProcessServer(tmp_path, database_url) as server:
        (tmp_path / "a").write_bytes(b"one")
        part = {"location": str(tmp_path / "a")}
        uploading.upload_parts(Client(server.http), {"wheels": part})
        server.plan(PLAN)
        server.post(f"/v1/candidates/{server.submit(wheels=part['location'])[3:7]}/cancel")
        server.tick(2 * DAY)

        assert stored(server) == {b"one"}
        remove_old_uploads(server.services, DAY)
        assert stored(server) == set()
