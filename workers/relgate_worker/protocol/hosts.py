"""The messages with which a worker registers its host and sends heartbeats.

Each route is under `/v1/hosts/NAME` and takes a bearer token. All but the first also take the
session header. Errors are problem documents whose `reason` is a `RefusalReason` where one applies.

    POST /register                       Registration -> Welcome
    POST /heartbeat                      Heartbeat -> Orders
    POST /attempts/ID/claim              -> Assignment
    PUT  /attempts/ID/log?offset=N       bytes -> LogPosition
    PUT  /attempts/ID/files/PATH         bytes
    POST /attempts/ID/report             Completion (see packed_reports.py too) -> Handover or 204
    GET  /inputs/CANDIDATE/SHA256        the bytes of a pinned local file; honours Range
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict, Field

from relgate_worker.protocol.inputs import Inputs
from relgate_worker.protocol.jobs import Assignment
from relgate_worker.protocol.message import Message
from relgate_worker.protocol.reports import Report

PROTOCOL_VERSION = 1
SESSION_HEADER = "Relgate-Session"
RUNTIME_LABEL = "runtime"  # A worker in a cluster sets it, to `kubernetes`.
HOST_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"

START_TASK = "relgate.start"  # Celery task; its one argument is an attempt id
CALL_HOME_TASK = "relgate.call_home"  # Celery task: send a heartbeat now

MAX_SHORT_LOG_BYTES = 2**16


class RefusalReason(StrEnum):
    UPGRADE = "upgrade-required"  # 426: this protocol version is not served
    SIMULATED = "simulated-not-allowed"  # 403
    UNKNOWN_HOST = "unknown-host"  # 404: register again
    REPLACED = "session-replaced"  # 409: a newer worker process has this name; exit
    NOT_YOURS = "attempt-not-yours"  # 409: unknown, another host's, or no longer to be started


class Feature(StrEnum):
    """What a worker can do beyond the first release. An older worker would ignore the setting."""

    INSPECTION = "inspection"  # reads every format, applies `strict`, and stages plain archives
    PACKAGES_FIRST = "packages-first"  # installs DEBs or RPMs before a job's wheels
    TEST_EVIDENCE = "test-evidence"  # notices retries, early stops and lost sanitizer reports
    DISK_LIMIT = "disk-limit"  # enforces `container.disk`
    MAX_SIZE = "max-size"  # enforces `max_size`
    UPGRADES = "upgrades"  # installs packages over the baseline's
    MEASUREMENTS = "measurements"  # reads what `measure` names
    PAIRED = "paired"  # runs baseline and candidate in turn
    SETUP_TIMEOUT = "setup-timeout"  # enforces `setup_timeout`


class Device(Message):
    id: str  # unique on its host, and the same after a reboot
    vendor: str
    model: str  # what a plan's `gpu` names, in lower case: gfx942, sm90, ascend910b3
    aliases: tuple[str, ...] = ()  # other names that match, in lower case: h100
    simulated: bool = False
    partition: str = ""  # its mode or profile, if it is a part of a GPU: cpx, 1g.10gb
    xnack: bool | None = None  # whether its host lets it use XNACK; None: the model has none


class DeviceHealth(Message):
    state: Literal["probing", "healthy", "benched"]
    why: str = ""


class Health(Message):
    serial: int = Field(ge=0, lt=2**31)  # grows within a session, so that a late copy is ignored
    devices: dict[str, DeviceHealth] = {}
    problem: str | None = None  # why the whole host should get no job
    drivers: str = ""  # the versions of the kernel and the GPU drivers; empty: not known


class Registration(Message):
    protocol: int = PROTOCOL_VERSION
    release: str
    # The id of the worker's data folder lock. Two processes with the same id are never alive at
    # once, so the one that still calls is the newer.
    seat: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    slots: int = Field(ge=1, le=4096)  # jobs at once, with or without GPUs
    labels: dict[str, str] = {}
    devices: tuple[Device, ...] = ()
    allows: tuple[str, ...] = ()  # see `permits`
    features: tuple[str, ...] = ()  # values of `Feature`; a later release may add some
    health: Health


class Welcome(Message):
    session: str
    installation: str  # labels this server's containers
    broker_url: str
    queue: str
    heartbeat_s: float
    takes_short_log: bool = False  # An older server would ignore `Completion.short_log`.


class Heartbeat(Message):
    # An attempt is held from before its claim is sent, or from its handover, until its report is
    # accepted. An attempt that is not listed has no container on this host.
    held: tuple[str, ...] = ()
    health: Health
    staged: tuple[str, ...] = ()  # the `Inputs.key` of what is ready in the cache
    leaving: bool = False  # the worker is shutting down: place nothing more here
    # The worker's clock. The server only compares its own with it.
    sent_at: float | None = Field(None, ge=0, lt=2**40)
    # By attempt, the cluster's reason why it waits, or "" once it runs. Only changes are sent.
    waiting: dict[str, str] = {}


class Orders(Message):
    start: tuple[str, ...] = ()  # assigned and not yet claimed
    stop: tuple[str, ...] = ()  # stop these, then report them
    prefetch: tuple[Inputs, ...] = ()


class LogPosition(Message):
    """Bytes below `size` are stored. A chunk that starts above it is not: resume from here."""

    size: int


class Completion(Message):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    report: Report
    health: Health  # as of now, so that a device just benched is not leased again
    # The whole log, if it is short and the server lacks some of it. This saves a request.
    short_log: bytes = Field(b"", max_length=MAX_SHORT_LOG_BYTES)
    takes_next: bool = False  # whether the worker reads a `Handover` in the reply


class Handover(Message):
    """The host's next attempts. It must hold them before it lets go of the reported one."""

    claimed: tuple[Assignment, ...] = ()  # The server has claimed these for the host.
    start: tuple[str, ...] = ()  # for a repeated report: what the first reply had, to be claimed


def permits(allows: Collection[str], permission: str) -> bool:
    """Whether a host's `--allow` list covers one of `JobSpec.permissions()`.

    `mount:/data` covers read-only mounts at and below /data, `writable-mount:/data` all of them.
    `all` covers everything.
    """
    if "all" in allows:
        return True
    kind, _, value = permission.partition(":")
    if kind not in ("mount", "writable-mount"):
        return permission in allows
    return ".." not in value.split("/") and any(
        granted_kind in (kind, "writable-mount") and f"{value}/".startswith(f"{top.rstrip('/')}/")
        for granted_kind, _, top in (granted.partition(":") for granted in allows)
    )
