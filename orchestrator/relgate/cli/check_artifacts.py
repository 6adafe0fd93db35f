"""`relgate check-artifacts`: the structure check alone, on a local folder."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relgate.cli.output import Exit, JsonFlag, print_json, printable
from relgate.core.errors import RefusedError, unknown

if TYPE_CHECKING:
    from relgate_worker.protocol.jobs import JobSpec
    from relgate_worker.protocol.reports import Finding

SHOWN_PER_RULE = 10

app = typer.Typer()


@app.command("check-artifacts")
def check_artifacts(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds the archives and their checksum files.")
    ],
    variant: Annotated[str, typer.Option(help="What the archives were built as.")] = "release",
    plan: Annotated[
        Path | None, typer.Option(help="Take targets and rule settings from this plan.")
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="A target to check; repeat for more. Default: all."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a folder of release archives. Needs no server and no Docker."""
    from relgate_worker.checks.structure import check_structure
    from relgate_worker.deadline import Deadline
    from relgate_worker.errors import ProblemError
    from relgate_worker.protocol.inputs import ArchiveName

    files = _files_in(folder)
    targets = [name for given in target or () for name in re.findall(r"[^,;\s]+", given)]
    if "all" in map(str.lower, targets):
        targets = []
    spec = _planned(plan, variant, targets) if plan else _unplanned(files, variant, targets)
    try:
        findings = check_structure(files, {}, spec, Deadline())
    except ProblemError as error:
        raise RefusedError(error.problem.message, error.problem.reason) from error
    if as_json:
        print_json({"findings": [found.model_dump(exclude_none=True) for found in findings]})
    else:
        _show(findings)
        archives = sum(ArchiveName.parse(name) is not None for name in files)
        print(f"Checked {_count(archives, 'archive')} as {spec.variant}: {_totals(findings)}.")
    if any(found.severity == "error" for found in findings):
        raise typer.Exit(Exit.BLOCKED)


def _files_in(folder: Path) -> dict[str, Path]:
    try:
        return {path.name: path for path in folder.iterdir()}
    except OSError as error:
        raise RefusedError(
            f"cannot list {folder}: {error.strerror}; name the local folder that holds the archives"
        ) from error


def _planned(path: Path, variant: str, targets: Sequence[str]) -> "JobSpec":
    from relgate.adapters.plan_files import load_plan
    from relgate.core.expansion import structure_job

    plan = load_plan(path)
    variant = _spelled("variant", variant, plan.all_variants)
    spellings = plan.target_spellings
    chosen = {spellings[_spelled("target", name, spellings)] for name in targets}
    spec = structure_job(plan, variant, [t for t in plan.targets if t in chosen or not chosen])
    if left_out := sorted(chosen - {target.name for target in spec.structure.targets}):
        raise RefusedError(f"{path} does not build {left_out[0]} as {variant}; choose another")
    return spec


def _unplanned(files: Iterable[str], variant: str, targets: Sequence[str]) -> "JobSpec":
    from relgate.core.variants import BUILT_IN_VARIANTS
    from relgate_worker.checks.coverage import target_from_names
    from relgate_worker.protocol.inputs import ArchiveName
    from relgate_worker.protocol.jobs import JobSpec, Kind, RuleSetting, StructureSpec

    variant = _spelled("variant", variant, BUILT_IN_VARIANTS)
    names = [name for name in map(ArchiveName.parse, files) if name]
    return JobSpec(
        kind=Kind.ARTIFACT_STRUCTURE,
        suite="structure",
        version="",
        variant=variant,
        sanitizer=BUILT_IN_VARIANTS[variant].sanitizer,
        structure=StructureSpec(targets=tuple(target_from_names(name, names) for name in targets)),
        # With no plan to catch a misspelt target, this rule has to.
        rules={"target-without-archives": RuleSetting(severity="error")},
    )


def _spelled(what: str, name: str, known: Collection[str]) -> str:
    for option in known:
        if option.lower() == name.strip().lower():
            return option
    raise RefusedError(unknown(what, name, known))


def _show(findings: Iterable["Finding"]) -> None:
    for (severity, rule), same in groupby(findings, lambda found: (found.severity, found.rule)):
        group = list(same)
        label = typer.style(severity, fg="red" if severity == "error" else "yellow", bold=True)
        typer.echo(f"{label} {rule} ({len(group):,})")
        for found in group[:SHOWN_PER_RULE]:
            exempted = f" (exempt: {found.exempted})" if found.exempted is not None else ""
            typer.echo(printable(f"  {found.message}{exempted}"))
        if rest := group[SHOWN_PER_RULE:]:
            archives = _count(len({found.archive for found in rest if found.archive}), "archive")
            typer.echo(f"  … and {len(rest):,} more in {archives}; --json lists them")
        typer.echo()


def _totals(findings: Sequence["Finding"]) -> str:
    errors = sum(found.severity == "error" for found in findings)
    if not findings:
        return "no findings"
    return f"{_count(errors, 'error')}, {_count(len(findings) - errors, 'warning')}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
