"""The server in this process, with a clock and fake workers that the test controls.

The database and the HTTP API are real. There is no Redis and no container: a fake worker speaks the
worker protocol and reports the results that the test chooses.
"""

import json
import textwrap
from dataclasses import dataclass, field
from itertools import count

from relgate.core.scheduling.readiness import PartState
from relgate.http.app import create_app
from relgate.service.candidates import pinning
from relgate.service.common.context import ServerSettings, Services
from relgate.service.scheduling.dispatch import dispatch
from relgate.service.scheduling.timeouts import review_due, sweep
from relgate.store import candidates
from relgate.store.database import Database, default_url
from relgate.store.migrations import migrate
from relgate_worker.protocol.hosts import SESSION_HEADER, Feature

ADMIN_TOKEN = "rg_admin-token-of-the-tests"
WEBHOOK_SECRET = "webhook-secret-of-the-tests"
NOON = 1_800_014_400.0


@dataclass
class RecordingBroker:
    url: str = "redis://127.0.0.1:1"
    is_reachable: bool = True
    sent: list = field(default_factory=list)
    called_home: list = field(default_factory=list)

    def queue_of(self, host):
        return host

    def start_attempt(self, host, attempt):
        self.sent.append(attempt)

    def call_home(self, host):
        self.called_home.append(host)


def report(*, passed=(), failed=(), skipped=(), **facts):
    """A worker's report with these test cases. The exit code follows from them unless given."""
    by_status = {"passed": passed, "failed": failed, "skipped": skipped}
    cases = [{"name": name, "status": it} for it, names in by_status.items() for name in names]
    ending = {"exit_code": 1, "failed_command": {"text": "pytest", "cut_short": False}}
    results = {"results": {"cases": cases}} if cases else {}
    return (ending if failed else {"exit_code": 0}) | results | facts


class FakeWorker:
    def __init__(self, server, name, gpus, slots, labels, token, drivers=""):
        self.drivers = drivers
        self.server, self.name, self.is_silent = server, name, False
        self.devices = [
            {"id": f"gpu{at}", "vendor": "amd", "model": model} for at, model in enumerate(gpus)
        ]
        self.health = {gpu["id"]: {"state": "healthy"} for gpu in self.devices}
        self.held = {}  # each attempt's assignment
        self._serials = count()
        self._headers = {"Authorization": f"Bearer {token}"}
        self._registration = {"protocol": 1, "release": "0", "slots": slots, "labels": labels}
        self._registration["features"] = [*Feature]
        self.register()

    def send(self, method, path, **more):
        path = f"/v1/hosts/{self.name}{path}"
        return self.server.http.request(method, path, headers=self._headers, **more)

    def register(self):
        body = self._registration | {"devices": self.devices, "health": self._health()}
        welcome = ok(self.send("POST", "/register", json=body))
        self._headers[SESSION_HEADER] = welcome["session"]

    def allow(self, *permissions):
        self._registration["allows"] = permissions
        self.register()

    def beat(self, **more):
        body = {"held": [*self.held], "health": self._health()} | more
        return ok(self.send("POST", "/heartbeat", json=body))

    def claim_all(self):
        """Returns the attempts that it has newly claimed."""
        started = self.beat()["start"]
        for attempt in started:
            self.held[attempt] = ok(self.send("POST", f"/attempts/{attempt}/claim"))
        return started

    def finish(self, attempt, facts=None, log=b"", **more):
        """Returns the handover, if the reply has one. Its claimed attempts are then held."""
        if log:
            ok(self.send("PUT", f"/attempts/{attempt}/log?offset=0", content=log))
        body = {"report": facts or report(), "health": self._health()} | more
        handover = ok(self.send("POST", f"/attempts/{attempt}/report", json=body))
        self.held |= {it["attempt"]: it for it in handover["claimed"]} if handover else {}
        self.held.pop(attempt, None)
        return handover

    def _health(self):
        return {"serial": next(self._serials), "devices": self.health, "drivers": self.drivers}


def ok(answer):
    assert answer.is_success, answer.text
    return answer.json() if answer.content else None


class InProcessServer:
    def __init__(self, folder, database_url=None, **settings):
        # It warns on import, and benchmarks do not need it.
        from starlette.testclient import TestClient

        self.folder, self.now, self.hosts = folder, NOON, {}
        (folder / "plans").mkdir(parents=True, exist_ok=True)
        (folder / "data").mkdir(exist_ok=True)
        usual = {
            "admin_token": ADMIN_TOKEN,
            "webhook_secrets": [WEBHOOK_SECRET],
            "allowed_sources": (str(folder),),
            "requests_per_s": 0,
        }
        database = Database(database_url or default_url(folder / "data"))
        self.services = Services(
            ServerSettings(folder / "plans", folder / "data", **usual | settings),
            database,
            migrate(database),
            RecordingBroker(),
            clock=lambda: self.now,
        )
        self.app = create_app(self.services)
        self.http = TestClient(self.app, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})

    def __enter__(self):
        self.http.__enter__()
        return self

    def __exit__(self, *details):
        self.http.__exit__(*details)
        self.services.database.close()

    def plan(self, text, name="demo"):
        (self.folder / "plans" / f"{name}.yaml").write_text(textwrap.dedent(text))

    def host(self, name, *gpus, slots=8, labels=None, token=ADMIN_TOKEN, drivers=""):
        self.hosts[name] = FakeWorker(self, name, gpus, slots, labels or {}, token, drivers)
        return self.hosts[name]

    def token(self, role, name=None):
        return self.post("/v1/tokens", name=name or f"a-{role}", role=role)["token"]

    def get(self, path, **params):
        return ok(self.http.get(path, params=params))

    def post(self, path, **body):
        return ok(self.http.post(path, json=body))

    def submit(self, force=False, **fields):
        """Returns the candidate's id, once its parts are pinned and its jobs placed."""
        body = json.dumps({"product": "demo", "version": "1.0"} | fields)
        gate = ok(self.http.post("/v1/candidates", params={"force": force}, content=body))
        self.tick()
        return gate["candidate"]

    def gate(self, candidate):
        return self.get(f"/v1/candidates/{candidate}/gate")

    def jobs(self, candidate):
        """The candidate's jobs, by name."""
        return {job["name"]: job for job in self.gate(candidate)["jobs"]}

    def states(self, candidate):
        return {name: job["state"] for name, job in self.jobs(candidate).items()}

    def tick(self, seconds=0):
        """Advances the clock, sends the live hosts' heartbeats, and runs one scheduler pass."""
        self.now += seconds
        for host in self.hosts.values() if seconds else ():
            if not host.is_silent:
                host.beat()
        with self.services.read() as tx:
            due = candidates.parts_in(tx.sql, (PartState.PINNING, PartState.CHECKING))
        for part in due:
            pinning.pin(self.services, part)
        with self.services.write("scheduler") as tx:
            for batch in sweep(tx, watching_since=0):
                review_due(tx, batch)
            dispatch(tx)

    def work(self, outcome=lambda spec: None):
        """Runs every job that can run. `outcome` returns a job's `report`, or None for a pass."""
        while True:
            self.tick()
            live = [host for host in self.hosts.values() if not host.is_silent]
            for host in live:
                host.claim_all()
            if not any(host.held for host in live):
                return
            for host in live:
                for attempt, assignment in [*host.held.items()]:
                    host.finish(attempt, outcome(assignment["spec"]))
