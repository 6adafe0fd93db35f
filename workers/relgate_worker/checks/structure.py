"""The artifact-structure check: every rule, over one pass through each archive."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from relgate_worker.archives import limits
from relgate_worker.archives.children import Task, run_in_children
from relgate_worker.archives.faults import ArchiveError, one_line
from relgate_worker.checks.coverage import check_coverage, matches, targets_from_names
from relgate_worker.checks.file_set import FileSet
from relgate_worker.checks.findings import Findings, finding, finding_in
from relgate_worker.checks.scan import ArtifactOptions, Listing, Scan
from relgate_worker.checks.tree import Tree
from relgate_worker.deadline import Deadline
from relgate_worker.errors import ProblemError
from relgate_worker.protocol.inputs import ArchiveName
from relgate_worker.protocol.jobs import JobSpec
from relgate_worker.protocol.message import Blame
from relgate_worker.protocol.reports import Finding

_NAME_FORM = "NAME_COMPONENT_TARGET.tar.zst or .tar.xz"


def check_structure(
    archives: Mapping[str, Path], parts: Mapping[str, Path], spec: JobSpec, deadline: Deadline
) -> list[Finding]:
    """The findings, with the plan's rule settings applied.

    `archives` has every file of the `artifacts` part by name, checksum files too. `parts` has the
    folders of the other parts that the suite uses.
    """
    findings = Findings(spec.rules)
    try:
        files_checked = _Artifacts(FileSet(archives), spec, findings, deadline).check()
        for part, folder in parts.items():
            files_checked += _check_part(part, FileSet.below(part, folder), findings, deadline)
    except OSError as error:
        message = f"cannot read {error.filename or 'an archive'}: {error.strerror}"
        raise ProblemError(Blame.HOST, "unreadable-input", one_line(message)) from error
    if files_checked or findings.has_error():
        return findings.in_order()
    # No setting of the plan can make a run that checked nothing look clean.
    nothing = finding("no-files", "no archive holds a file, so nothing was checked")
    return [nothing, *findings.in_order()]


class _Artifacts:
    def __init__(self, files: FileSet, spec: JobSpec, findings: Findings, deadline: Deadline):
        self._files = files
        self._spec = spec
        self._findings = findings
        self._deadline = deadline
        self._names = {
            archive: name for archive in files.archives if (name := ArchiveName.parse(archive))
        }
        self._tree = Tree(self._names)
        self._binaries: dict[str, str] = {}  # each archive that has any, with its first
        self._any_instrumented = False

    def check(self) -> int:
        """Gives the number of files checked."""
        self._findings.add(self._check_names())
        file_count = paths = path_bytes = 0
        with closing(_scan(self._files, self._options(), self._findings, self._deadline)) as scans:
            for archive, listing in scans:
                texts = [*listing["files"], *listing["folders"], *listing["links"].values()]
                file_count += len(listing["files"])
                paths += len(texts)
                path_bytes += sum(map(len, texts))
                if paths > limits.MAX_RELEASE_PATHS or path_bytes > limits.MAX_RELEASE_NAME_BYTES:
                    self._findings.add([_too_many_paths()])
                    return 0
                self._add(archive, listing)
        self._findings.add(self._tree.collisions(self._names))
        self._findings.add(self._tree.broken_links(self._trees(), self._deadline))
        self._findings.add(self._check_sanitizer())
        if self._names and not file_count and not self._findings.has_error():
            self._findings.add([finding("no-files", "no artifact archive holds a file")])
        return file_count

    def _check_names(self) -> Iterator[Finding]:
        yield from self._files.absent_archives()
        for archive in self._files.archives.keys() - self._names.keys():
            components = "lib, run, dev, dbg, doc or test"
            detail = f"is not named {_NAME_FORM}, with no other `_` and a component {components}"
            yield finding_in(archive, "bad-name", detail)
        if self._names:
            yield from check_coverage(self._names, self._spec)
        else:
            yield finding("no-archives", f"no file among the artifacts is named {_NAME_FORM}")

    def _options(self) -> dict[str, ArtifactOptions | None]:
        return {
            archive: {
                "build_paths": list(self._spec.structure.build_paths),
                "sanitizer": self._spec.sanitizer,
                "must_be_instrumented": self._must_be_instrumented(archive),
                "is_debug": name.component == "dbg",
            }
            for archive, name in self._names.items()
        }

    def _must_be_instrumented(self, archive: str) -> bool:
        patterns = self._spec.structure.instrumented or ()
        return self._spec.sanitizer is not None and matches(self._names[archive], patterns)

    def _add(self, archive: str, listing: Listing) -> None:
        self._tree.add(archive, listing)
        self._any_instrumented |= listing["instrumented"] > 0
        if listing["first_binary"]:
            self._binaries[archive] = listing["first_binary"]

    def _trees(self) -> dict[str, list[str]]:
        targets = self._spec.structure.targets or targets_from_names(self._names.values())
        return {
            target.name: [
                a for a, name in self._names.items() if name.serves(target.archive_targets)
            ]
            for target in targets
        }

    def _check_sanitizer(self) -> Iterator[Finding]:
        if not self._spec.sanitizer or self._any_instrumented or not self._binaries:
            return
        if not any(map(self._must_be_instrumented, self._binaries)):  # else each has its finding
            archive, path = min(self._binaries.items())
            detail = (
                f"was not compiled with -fsanitize={self._spec.sanitizer}, nor was any other file; "
                f"is this really the {self._spec.variant} build?"
            )
            yield finding_in(archive, "no-sanitizer", detail, path)


def _check_part(part: str, files: FileSet, findings: Findings, deadline: Deadline) -> int:
    findings.add(files.absent_archives())
    if not files.archives:
        findings.add([finding("no-archives", f"the part {part} holds no tar archive", path=part)])
    file_count = 0
    with closing(_scan(files, dict.fromkeys(files.archives), findings, deadline)) as scans:
        for archive, listing in scans:
            file_count += len(listing["files"])
            if not listing["files"]:
                findings.add([finding_in(archive, "no-files", "holds no file")])
            tree = Tree([archive])
            tree.add(archive, listing)
            # A tarball may be meant for unpacking over another, so its links may dangle.
            broken = tree.broken_links({archive: [archive]}, deadline)
            findings.add(link for link in broken if link.rule == "escaping-link")
    return file_count


def _scan(
    files: FileSet,
    options: Mapping[str, ArtifactOptions | None],
    findings: Findings,
    deadline: Deadline,
) -> Generator[tuple[str, Listing]]:
    """Records each archive's own findings, and yields those that could be read to their end."""
    tasks = [Task(files.archives[name], name, {"artifact": each}) for name, each in options.items()]
    with closing(run_in_children("relgate_worker.checks.scan", tasks, deadline)) as outcomes:
        for (_, archive, _), outcome in outcomes:
            if isinstance(outcome, OSError):
                raise outcome
            if isinstance(outcome, ArchiveError):
                findings.add([finding_in(archive, outcome.rule, outcome.detail)])
                continue
            scan: Scan = outcome
            findings.add(finding_in(archive, *fault) for fault in scan["faults"])
            is_artifact = options[archive] is not None
            findings.add(files.check_digest(archive, scan["sha256"], expected=is_artifact))
            if scan["listing"]:
                yield archive, scan["listing"]


def _too_many_paths() -> Finding:
    return finding(
        "limit-exceeded",
        f"the archives hold more than {limits.MAX_RELEASE_PATHS:,} paths or "
        f"{limits.MAX_RELEASE_NAME_BYTES // limits.MIB} MiB of them; split the candidate by target",
    )
