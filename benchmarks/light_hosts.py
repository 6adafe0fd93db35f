"""Simulated hosts: they speak the worker protocol over HTTP and Redis, and run no container.

Each registers, sends its heartbeats, and for each job sends a log and reports. It claims the jobs
that are not handed over.
"""

import asyncio
import base64
import json
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import redis.asyncio

from benchmarks.served import MODELS, Served
from relgate_worker.protocol.hosts import PROTOCOL_VERSION, SESSION_HEADER, START_TASK

CASES_PER_JOB = 9
_LOG = b"[  PASSED  ] a line of a test's output\n" * 50


def _passing_report(suite: str, shard: int) -> dict[str, Any]:
    names = (f"{suite}.case_{shard}_{number}" for number in range(CASES_PER_JOB))
    return {"exit_code": 0, "results": {"cases": [{"name": n, "status": "passed"} for n in names]}}


class _Connection:
    """One kept-alive connection. An HTTP library would take as much CPU as the server does."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, request: str, headers: dict[str, str], body: bytes) -> Any:
        if not self._streams or self._streams[0].at_eof():
            self.close()
            self._streams = await asyncio.open_connection("127.0.0.1", self._port)
        reader, writer = self._streams
        fields = headers | {"Host": "127.0.0.1", "Content-Length": str(len(body))}
        lines = [f"{request} HTTP/1.1", *(f"{name}: {it}" for name, it in fields.items()), "\r\n"]
        writer.write("\r\n".join(lines).encode() + body)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = head.partition(b"content-length:")[2].partition(b"\r")[0]
        answer = await reader.readexactly(int(length or 0))
        if not head.startswith(b"http/1.1 2"):
            raise RuntimeError(f"{request}: {answer.decode()}")
        return json.loads(answer or "null")

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()


class _Host:
    def __init__(self, fleet: "SimulatedHosts", name: str, model: str) -> None:
        self._fleet, self._name, self._model = fleet, name, model
        self._headers = {"Authorization": f"Bearer {fleet.token}"}
        self.connections = self._for_beats, self._for_jobs = (
            _Connection(fleet.port),
            _Connection(fleet.port),
        )
        self._serials = count()
        self._seen: set[str] = set()
        self._held: set[str] = set()
        self._handed_over: dict[str, Any] = {}
        self._inbox: asyncio.Queue[str] = asyncio.Queue()

    async def register(self) -> Any:
        device = {"id": "gpu0", "vendor": "amd", "model": self._model, "simulated": True}
        about = {"protocol": PROTOCOL_VERSION, "release": "0", "slots": 4, "devices": [device]}
        welcome = await self._post(self._for_beats, "register", about)
        self._headers[SESSION_HEADER] = welcome["session"]
        return welcome

    def start(self, attempt: str) -> None:
        if attempt not in self._seen:
            self._seen.add(attempt)
            self._inbox.put_nowait(attempt)

    async def send_heartbeats(self, heartbeat_s: float) -> None:
        await asyncio.sleep(random.uniform(0, heartbeat_s))
        while True:
            orders = await self._post(self._for_beats, "heartbeat", {"held": [*self._held]})
            self._fleet.heartbeats += 1
            for attempt in orders["start"]:
                self.start(attempt)
            await asyncio.sleep(heartbeat_s)

    async def work(self) -> None:
        while attempt := await self._inbox.get():
            self._held.add(attempt)
            path = f"attempts/{attempt}"
            assignment = self._handed_over.pop(attempt, None)
            spec = (assignment or await self._send(self._for_jobs, "POST", f"{path}/claim"))["spec"]
            await self._fleet.take_turn()
            await self._send(self._for_jobs, "PUT", f"{path}/log?offset=0", _LOG)
            report = _passing_report(spec["suite"], spec["shard"])
            completion = {"report": report, "takes_next": True}
            handover = await self._post(self._for_jobs, f"{path}/report", completion)
            for successor in handover["claimed"] if handover else ():
                self._handed_over[successor["attempt"]] = successor
                self._held.add(successor["attempt"])
                self.start(successor["attempt"])
            self._held.remove(attempt)
            self._fleet.reports += 1

    async def _post(self, connection: _Connection, path: str, fields: dict[str, Any]) -> Any:
        health = {"serial": next(self._serials), "devices": {"gpu0": {"state": "healthy"}}}
        return await self._send(
            connection, "POST", path, json.dumps(fields | {"health": health}).encode()
        )

    async def _send(
        self, connection: _Connection, method: str, path: str, body: bytes = b""
    ) -> Any:
        return await connection.send(f"{method} /v1/hosts/{self._name}/{path}", self._headers, body)


class SimulatedHosts:
    """Hosts with one GPU each. Together they finish at most one job every `gap_s`."""

    def __init__(self, server: Served, hosts: int) -> None:
        self.port, self.token = server.port, server.token("worker")
        self.gap_s = 0.0
        self.reports = self.heartbeats = 0
        self._models = MODELS * (hosts // len(MODELS))
        self._turn = asyncio.Lock()
        self._registered, self._stopping = threading.Event(), threading.Event()
        self.failure: BaseException | None = None

    @contextmanager
    def running(self) -> Iterator["SimulatedHosts"]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            self.wait_until(self._registered.is_set)
            yield self
            self.wait_until(lambda: True)
        finally:
            self._stopping.set()
            thread.join()

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not (self.failure or condition()):
            self._stopping.wait(0.02)
        if self.failure:
            raise self.failure

    async def take_turn(self) -> None:
        async with self._turn:
            await asyncio.sleep(self.gap_s)

    def _run(self) -> None:
        try:
            asyncio.run(self._simulate())
        except Exception as error:
            self.failure = error

    async def _simulate(self) -> None:
        hosts = [_Host(self, f"host-{at}", model) for at, model in enumerate(self._models)]
        by_queue = {}
        async with asyncio.TaskGroup() as group:
            tasks = []
            for host in hosts:
                welcome = await host.register()
                by_queue[welcome["queue"]] = host
                tasks += map(
                    group.create_task, (host.send_heartbeats(welcome["heartbeat_s"]), host.work())
                )
            tasks.append(group.create_task(_deliver(welcome["broker_url"], by_queue)))
            self._registered.set()
            while not self._stopping.is_set():
                await asyncio.sleep(0.1)
            for task in tasks:
                task.cancel()
        for host in hosts:
            for connection in host.connections:
                connection.close()


async def _deliver(broker_url: str, by_queue: dict[str, _Host]) -> None:
    """Hands each Celery message to its host."""
    async with redis.asyncio.from_url(broker_url, socket_timeout=None) as broker:
        while True:
            queue, text = await broker.brpop([*by_queue])
            message = json.loads(text)
            if message["headers"]["task"] == START_TASK:
                [attempt], *_ = json.loads(base64.b64decode(message["body"]))
                by_queue[queue.decode()].start(attempt)
