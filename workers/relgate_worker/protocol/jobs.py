"""What the server asks a worker to do."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from relgate_worker.protocol.inputs import Inputs
from relgate_worker.protocol.measurements import Measure
from relgate_worker.protocol.message import Message

ARTIFACTS_DIR = "/relgate/artifacts"
RESULTS_DIR = "/relgate/results"
PARTS_DIR = "/relgate/parts"
CHECKOUT_DIR = "/relgate/checkout"

DEBIAN_IMAGE = "relgate/debian"
RPM_IMAGE = "relgate/rpm"

Sanitizer = Literal["address", "thread", "undefined"]
Severity = Literal["error", "warning"]
Runner = Literal["pytest", "googletest", "ctest", ""]  # Empty: another one, or several.


class Kind(StrEnum):
    ARTIFACT_STRUCTURE = "artifact-structure"
    WHEEL_INSTALL = "wheel-install"
    NATIVE_PACKAGE = "native-package"
    GPU_TEST = "gpu-test"


class Exemption(Message):
    path: str  # a shell-style pattern, in which * also matches /
    reason: str
    archive: str = "*"


class RuleSetting(Message):
    severity: Severity | None = None
    exempt: tuple[Exemption, ...] = ()


class BindMount(Message):
    source: str
    target: str
    writable: bool = False


class ContainerOptions(Message):
    network: Literal["none", "bridge", "host"] = "none"
    memory_bytes: int | None = None  # None: the host's limit for a job
    disk_bytes: int | None = None  # None: the host's limit for a job
    shm_bytes: int | None = None
    max_processes: int | None = None  # None: the host's limit for a job
    user: str | None = None  # None: the image's
    capabilities: tuple[str, ...] = ()
    ipc: Literal["private", "host"] = "private"
    seccomp: Literal["default", "unconfined"] = "default"
    mounts: tuple[BindMount, ...] = ()
    ulimits: dict[str, int] = {}  # -1 is unlimited; a host clamps each to what it can give


class TargetArchives(Message):
    """One of the candidate's targets, as the structure check sees it."""

    name: str
    archive_targets: tuple[str, ...]  # its archives end in one of these, or in `generic`
    expect: tuple[str, ...] = ()  # `ARTIFACT` or `ARTIFACT_COMPONENT`; each must have an archive
    gpus: tuple[str, ...] = ()  # the models that its GPU code must run on


class StructureSpec(Message):
    targets: tuple[TargetArchives, ...] = ()
    # Patterns on `ARTIFACT` or `ARTIFACT_COMPONENT` whose ELF files must carry the sanitizer.
    instrumented: tuple[str, ...] | None = None
    # Patterns of the same form; when given, every archive but `dbg` ones must match one.
    packaged: tuple[str, ...] | None = None
    build_paths: tuple[str, ...] = ()  # build-machine prefixes, beside the well-known ones
    unchecked: tuple[str, ...] = ()  # patterns on PART/PATH of files that ship unread
    has_every_part: bool = True  # False: the candidate has parts that this job does not get
    max_size_bytes: int | None = None  # of any one file


class PackagesFirst(Message):
    """The candidate's DEBs or RPMs that a wheel-install job installs before its wheels."""

    part: str
    format: Literal["deb", "rpm"]
    packages: tuple[str, ...] = ()  # empty: all that the candidate holds


class InstallSpec(Message):
    """What a wheel-install or native-package job installs."""

    packages: tuple[str, ...] = ()  # installed together; empty: all that the candidate holds
    python: str = "python3"
    index: str | None = None  # where dependencies that are not the candidate's come from
    format: Literal["deb", "rpm"] | None = None
    expect: tuple[str, ...] = ()  # paths that must exist once installed
    uninstall: tuple[str, ...] | None = None  # None: remove what was installed
    metapackages: tuple[str, ...] = ()  # patterns of packages that may hold no file
    gpg_key: str | None = None  # an ASCII-armoured public key
    installer: Literal["dnf", "zypper"] | None = None  # for RPMs; None: the first the image has
    part_versions: dict[str, str] = {}  # of the parts that have a version of their own
    packages_first: PackagesFirst | None = None
    upgrade: bool = False  # also install the packages over the baseline's


class JobSpec(Message):
    """A suite, resolved for one candidate, target, shard and matrix cell."""

    kind: Kind
    suite: str
    version: str
    variant: str
    target: str | None = None
    sanitizer: Sanitizer | None = None
    variant_suffix: str = ""  # in package names: `-asan`
    shard: int = 1
    shards: int = 1
    gpus: int = 0
    image: str = DEBIAN_IMAGE
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()  # variable names; the values are the host's
    commands: tuple[str, ...] = ()
    workdir: str | None = None  # a relative one starts at the checkout
    setup_count: int = 0  # how many of `commands` are set-up
    setup_timeout_s: float | None = None  # None: as long as `timeout_s`
    timeout_s: float = 3600  # Set-up does not count.
    staging_timeout_s: float = 3600
    results: tuple[str, ...] = ()  # patterns of JUnit files under RESULTS_DIR
    min_tests: int = 1  # the fewest tests that must run, where `results` is given
    list_tests: str | None = None  # a command that prints every test of the suite
    preload_sanitizer: bool = False
    suppressions: dict[str, str] = {}  # asan, lsan, ubsan or tsan: the file's text
    container: ContainerOptions = Field(default_factory=ContainerOptions)
    strict: bool = False  # rules that a good release could violate are errors
    rules: dict[str, RuleSetting] = {}
    structure: StructureSpec = Field(default_factory=StructureSpec)
    install: InstallSpec = Field(default_factory=InstallSpec)
    measure: tuple[Measure, ...] = ()
    paired: int = 0  # the most rounds in which baseline and candidate run in turn
    reuse_within_s: float = 0  # how old a pass on identical inputs may be; 0: none counts

    @property
    def runs_baseline(self) -> bool:
        """Whether the job needs the baseline's files."""
        return self.install.upgrade or bool(self.paired)

    @property
    def setup_limit_s(self) -> float:
        return (self.setup_timeout_s or self.timeout_s) if self.setup_count else 0

    @property
    def longest_run_s(self) -> float:
        """In a paired job, only the set-up of the first round has time of its own."""
        return self.timeout_s + self.setup_limit_s * (2 if self.paired else 1)

    def permissions(self) -> frozenset[str]:
        """What a host must allow before it runs this job."""
        options = self.container
        wanted = {f"capability:{name}" for name in options.capabilities}
        wanted |= {f"secret:{name}" for name in self.secrets}
        wanted |= {
            f"{'writable-mount' if mount.writable else 'mount'}:{mount.source}"
            for mount in options.mounts
        }
        chosen = {f"network:{options.network}", f"ipc:{options.ipc}", f"seccomp:{options.seccomp}"}
        return frozenset(wanted | (chosen & {"network:host", "ipc:host", "seccomp:unconfined"}))


class BaselineJob(Message):
    """The same job under the same plan, for the baseline, which `inputs.candidate` names."""

    spec: JobSpec
    inputs: Inputs


class OnlyTests(Message):
    """The tests that a retry is to run. Running more of them is never wrong."""

    names: tuple[str, ...]
    runner: Runner = ""


class Assignment(Message):
    """One attempt at a job: the answer to a claim, or a part of a handover."""

    attempt: str
    job: str
    spec: JobSpec  # its `env` is complete, except for what only the host knows
    inputs: Inputs
    devices: tuple[str, ...] = ()
    baseline: BaselineJob | None = None  # None: there is none, or the job does not run it
    only_tests: OnlyTests | None = None
    queue_timeout_s: float = 3600  # how long it may wait for a cluster to schedule it
    always_probe: bool = False  # An earlier attempt left a GPU broken, so a pass is suspect too.
