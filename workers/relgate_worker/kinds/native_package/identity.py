"""Whether the installed packages are the candidate's files, of its version and variant."""

import re
from collections.abc import Iterator

from relgate_worker.kinds.install_facts import finding, listed
from relgate_worker.kinds.native_package.rpm import Rpm
from relgate_worker.kinds.native_package.selection import PackageFile, Selection, likeness
from relgate_worker.kinds.native_package.system import System
from relgate_worker.protocol.jobs import JobSpec
from relgate_worker.protocol.reports import Finding

_SANITIZER_SUFFIX = re.compile(r"-(?:a|t|ub)san(?![a-z])")


def check_identity(
    spec: JobSpec, selection: Selection, system: System, origins: set[str]
) -> Iterator[Finding]:
    """`origins` holds the paths of the DEBs that apt unpacked, or the installed RPMs' digests."""
    yield from _variants(spec, selection, system)
    for name in selection.wanted:
        if name not in selection.files:
            message = f"{name} is in the install set, but the candidate has no file of it"
            yield finding("not-in-candidate", "", name, message)
        elif name not in system.ours:
            file_name = selection.files[name][0].path.name
            message = (
                f"{name} ({file_name}) is not installed, though the installer reported no error"
            )
            yield finding("install-failed", file_name, name, message)
    for name in system.ours:
        yield from _provenance(system.versions[name], selection.files[name], origins)

    files = [file for name in system.ours for file in selection.files[name]]
    if files and re.match(r"v?\d", spec.version) and not any(likeness(f, spec) for f in files):
        package = files[0].package
        message = (
            f"no installed package has the release number of the candidate, {spec.version}; "
            f"{package.name} is {package.version}"
        )
        yield finding("other-release", files[0].path.name, package.name, message)


def _provenance(version: str, files: list[PackageFile], origins: set[str]) -> Iterator[Finding]:
    name, file_name = files[0].package.name, files[0].path.name
    same_version = [file for file in files if file.package.version == version]
    if not same_version:
        pinned = listed([file.package.version for file in files])
        message = f"{name} {version} was installed, but the candidate's is {pinned} ({file_name})"
        yield finding("wrong-version", file_name, name, message)
        return
    proven = next((file for file in same_version if not origins.isdisjoint(_marks(file))), None)
    if proven is None:
        message = f"{name} {version} is installed, but not from the candidate's {file_name}"
        yield finding("wrong-file", file_name, name, message)
        return
    twins = [file for file in same_version if file.package.arch == proven.package.arch]
    if len({file.sha256 for file in twins}) > 1:
        places = listed(["/".join(file.path.parts[3:]) for file in twins])
        message = f"{places} are all {name} {version}, with other bytes; only one was tested"
        yield finding("ambiguous-file", file_name, name, message)


def _marks(file: PackageFile) -> frozenset[str]:
    package = file.package
    return package.header_digests if isinstance(package, Rpm) else frozenset([str(file.path)])


def _variants(spec: JobSpec, selection: Selection, system: System) -> Iterator[Finding]:
    """A sanitizer's package may stand beside the plain one, but must not be left out for it."""
    suffix = spec.variant_suffix
    known = {*selection.files, *selection.wanted}
    twins = {name.replace(suffix, "", 1): name for name in known if suffix and suffix in name}
    for name, file_name in system.ours.items():
        if name in twins and twins[name] not in system.versions:
            wanted = twins[name]
        elif not spec.sanitizer and not suffix and _SANITIZER_SUFFIX.search(name):
            wanted = _SANITIZER_SUFFIX.sub("", name)
        else:
            continue
        message = f"the {spec.variant} variant wants {wanted}, but {name} was installed"
        yield finding("wrong-variant", file_name, name, message)
