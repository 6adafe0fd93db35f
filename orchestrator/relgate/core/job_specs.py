"""Everything about one job: what its worker is told, and what it asks of hosts and inputs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from relgate.core.demand import Demand
from relgate.core.errors import RefusedError
from relgate.core.jobs import Job, Need, Wants
from relgate.core.situation import Situation
from relgate.core.suite import Settings
from relgate.core.templates import Filler
from relgate.core.variants import merge_env
from relgate_worker.protocol import jobs as protocol
from relgate_worker.protocol.inputs import ARTIFACTS, WHEELS, Checkout
from relgate_worker.protocol.jobs import JobSpec, Kind

_OWN_VARIABLE = re.compile(r"\$(RELGATE_\w+)|\$\{(RELGATE_\w+)\}")


@dataclass(frozen=True)
class Cell:
    """What tells a suite's jobs apart on one target."""

    matrix: Mapping[str, str] = field(default_factory=dict)
    install: tuple[str, ...] = ()
    one_of_several_installs: bool = False
    shard: int = 1
    shards: int = 1


def build_job(situation: Situation, cell: Cell) -> Job:
    settings, suite, target = situation.settings, situation.suite, situation.target
    position = {"shard": cell.shard, "shard.index": cell.shard - 1, "shards": cell.shards}
    fill = Filler(
        situation.values
        | {key: str(value) for key, value in position.items()}
        | {f"matrix.{key}": value for key, value in cell.matrix.items()}
    )
    spec = _spec(situation, cell, fill)
    demand = _demand(situation, spec, fill)
    installs = cell.install if cell.one_of_several_installs else ()
    words = [suite, *filter(None, [target]), *(f"{k}={v}" for k, v in cell.matrix.items())]
    unversioned = [re.split("[=<>~!]=|[<>]", fill(text))[0] for text in installs]
    shard = [f"{cell.shard}/{cell.shards}"] if cell.shards > 1 else []
    return Job(
        group=" ".join([*words, *installs]),
        name=" ".join([*words, *unversioned, *shard]),
        kind=settings.kind or "external",
        required=situation.is_required,
        external=settings.external,
        only_new_failures=settings.only_new_failures,
        retries=settings.retries,
        needs=tuple(Need(suite=n, target=target) for n in situation.plan.needs_of(suite, settings)),
        demand=demand,
        wants=_wants(situation, fill),
        spec=spec,
    )


def _spec(situation: Situation, cell: Cell, fill: Filler) -> JobSpec:
    settings, candidate = situation.settings, situation.candidate
    variant = situation.plan.all_variants[candidate.variant]
    common = JobSpec(
        kind=settings.kind or Kind.GPU_TEST,
        suite=situation.suite,
        version=candidate.version,
        variant=candidate.variant,
        target=situation.target,
        sanitizer=variant.sanitizer,
        variant_suffix=variant.suffix,
        timeout_s=settings.timeout,
        staging_timeout_s=situation.plan.deadlines.staging,
        rules={
            name: protocol.RuleSetting(**it.model_dump()) for name, it in settings.rules.items()
        },
    )
    if settings.external:
        return common
    if settings.kind is Kind.ARTIFACT_STRUCTURE:
        return common.model_copy(update={"structure": _structure(situation)})
    default_image = protocol.RPM_IMAGE if settings.format == "rpm" else protocol.DEBIAN_IMAGE
    same_name = ("secrets", "workdir", "results", "min_tests", "list_tests")
    return common.model_copy(
        update={
            **{key: getattr(settings, key) for key in same_name},
            "commands": (*settings.setup, *settings.commands),
            "shard": cell.shard,
            "shards": cell.shards,
            "gpus": settings.gpu_count,
            "image": fill(settings.image or default_image),
            "env": _env(situation, cell, fill),
            "preload_sanitizer": settings.preload_sanitizer,
            "suppressions": settings.suppressions,
            "container": _container(settings),
            "install": _install(situation, cell, fill),
        }
    )


def _env(situation: Situation, cell: Cell, fill: Filler) -> dict[str, str]:
    candidate = situation.candidate
    own = {
        "RELGATE_ARTIFACTS": protocol.ARTIFACTS_DIR,
        "RELGATE_RESULTS": protocol.RESULTS_DIR,
        "RELGATE_PARTS": protocol.PARTS_DIR,
        "RELGATE_VERSION": candidate.version,
        "RELGATE_BUILD": candidate.build or "",
        "RELGATE_CHANNEL": candidate.channel,
        "RELGATE_VARIANT": candidate.variant,
        "BUILD_VARIANT": candidate.variant,
        "RELGATE_TARGET": situation.target or "",
        "RELGATE_SHARD": str(cell.shard),
        "RELGATE_SHARDS": str(cell.shards),
        **{f"RELGATE_MATRIX_{key.upper()}": value for key, value in cell.matrix.items()},
    }
    if situation.settings.checkout.enabled:
        own["RELGATE_CHECKOUT"] = protocol.CHECKOUT_DIR
    sharding = {"PYTEST_SHARD_ID": str(cell.shard - 1), "PYTEST_NUM_SHARDS": str(cell.shards)}
    if cell.shards > 1:
        sharding |= {
            "GTEST_SHARD_INDEX": str(cell.shard - 1),
            "GTEST_TOTAL_SHARDS": str(cell.shards),
        }

    def filled(env: Mapping[str, str]) -> dict[str, str]:
        return {
            name: fill(_OWN_VARIABLE.sub(lambda it: own.get(it[1] or it[2], it[0]), value))
            for name, value in env.items()
        }

    variant = situation.plan.all_variants[candidate.variant]
    return merge_env(sharding, filled(variant.env), filled(situation.settings.env), own)


def _container(settings: Settings) -> protocol.ContainerOptions:
    options = settings.container
    needs_index = settings.kind is Kind.WHEEL_INSTALL and settings.index
    return protocol.ContainerOptions(
        network=options.network or ("bridge" if needs_index else "none"),
        memory_bytes=options.memory,
        shm_bytes=options.shm,
        max_processes=options.processes,
        user=options.user,
        capabilities=tuple(name.upper().removeprefix("CAP_") for name in options.capabilities),
        ipc=options.ipc,
        seccomp=options.seccomp,
        mounts=tuple(protocol.BindMount(**mount.model_dump()) for mount in options.mounts),
        ulimits=options.ulimits,
    )


def _install(situation: Situation, cell: Cell, fill: Filler) -> protocol.InstallSpec:
    settings, parts = situation.settings, situation.candidate.parts
    if settings.kind is Kind.GPU_TEST:
        return protocol.InstallSpec()
    python = fill(settings.python or cell.matrix.get("python", "python3"))
    return protocol.InstallSpec(
        packages=fill.each(cell.install),
        python=f"python{python}" if python[:1].isdigit() else python,
        index=settings.index and fill(settings.index),
        format=settings.format,
        installer=settings.installer,
        part_versions={name: part.version for name, part in parts.items() if part.version},
        expect=fill.each(settings.expect),
        uninstall=None if settings.uninstall is None else fill.each(settings.uninstall),
        metapackages=fill.each(settings.metapackages),
        gpg_key=settings.gpg_key,
    )


def _structure(situation: Situation) -> protocol.StructureSpec:
    targets = [situation.target] if situation.target else situation.built_targets
    views = [situation.on(target) for target in targets] or [situation]
    return protocol.StructureSpec(
        targets=tuple(
            protocol.TargetArchives(
                name=view.target or "generic",
                archive_targets=view.archive_targets,
                expect=Filler(view.values).each(view.settings.expect),
            )
            for view in views
            if view.target or view.settings.expect
        ),
        instrumented=situation.settings.instrumented,
        packaged=situation.settings.packaged,
        build_paths=situation.settings.build_paths,
    )


def _demand(situation: Situation, spec: JobSpec, fill: Filler) -> Demand:
    plan, settings, target = situation.plan, situation.settings, situation.target
    labels, models = settings.hosts, settings.gpu
    if target and spec.gpus:
        labels, models = plan.targets[target].hosts | labels, models or plan.gpus_of(target)
    return Demand(
        gpus=spec.gpus,
        models=tuple(map(str.lower, models)) if spec.gpus else (),
        labels=tuple(
            (key.lower(), tuple(fill(value).lower() for value in values))
            for key, values in sorted(labels.items())
        ),
        permissions=tuple(sorted(spec.permissions())),
    )


def _own_part(situation: Situation) -> str | None:
    settings, present = situation.settings, situation.candidate.parts
    if settings.kind is Kind.ARTIFACT_STRUCTURE:
        return ARTIFACTS
    own: str | None
    if settings.kind is Kind.NATIVE_PACKAGE:
        own = settings.format if settings.format in present else "packages"
    else:
        own = WHEELS if settings.kind is Kind.WHEEL_INSTALL else None
    return own if own in present or not settings.uses else None


def _wants(situation: Situation, fill: Filler) -> Wants:
    settings, present = situation.settings, situation.candidate.parts
    if settings.external:
        return Wants()
    used = tuple(
        dict.fromkeys(filter(None, (_own_part(situation), *map(str.lower, settings.uses))))
    )
    archives = None if settings.archives is None else fill.each(settings.archives)
    optional = fill.each(settings.optional_archives)
    if settings.kind is Kind.ARTIFACT_STRUCTURE:
        archives, optional = (), ()
    read = {*used, *(name.split(".")[1].lower() for name in fill.unfilled if name[:6] == "parts.")}
    if archives or (ARTIFACTS in present and (archives is None or optional)):
        read.add(ARTIFACTS)
    if settings.checkout.enabled and settings.checkout.part:
        read.add(settings.checkout.part.lower())
    checkout = _checkout(situation)
    lacks = [f"no `{name}` part" for name in sorted(read - present.keys())]
    if not lacks and not any(present[name].comes_later for name in read):
        lacks += _unfilled(situation, fill)
        if settings.checkout.enabled and not checkout:
            lacks.append("no `source` with a commit to check out")
    return Wants(
        parts=used,
        archive_targets=situation.archive_targets,
        archives=archives,
        optional_archives=optional,
        checkout=checkout,
        awaits=tuple(sorted(read & present.keys())),
        lacks=tuple(lacks),
    )


def _unfilled(situation: Situation, fill: Filler) -> list[str]:
    for name in sorted(fill.unfilled):
        if name.startswith(("target", "channel.", "matrix.")):
            raise RefusedError(
                f"the plan gives `{name}` no value for suite {situation.suite} on target "
                f"{situation.target}, channel {situation.candidate.channel}; add it to `vars`"
            )
    return [f"no `{name}`" for name in sorted(fill.unfilled)]


def _checkout(situation: Situation) -> Checkout | None:
    wanted, candidate = situation.settings.checkout, situation.candidate
    owner = candidate.parts.get(wanted.part.lower()) if wanted.part else candidate
    if not (wanted.enabled and owner and owner.source):
        return None
    url = wanted.url or f"https://github.com/{owner.source.repo}"
    return Checkout(url=url, commit=owner.source.commit.lower())
