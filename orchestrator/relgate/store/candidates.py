"""Candidates, their plans and their parts."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, or_, select, update

from relgate.core.gate.decision import Verdict
from relgate.core.plans.candidate import Candidate
from relgate.core.scheduling.readiness import PartState
from relgate.store.json_columns import JsonObject
from relgate.store.records import CandidateRecord, DeliveryRecord, PartRecord
from relgate.store.rows import matching, query
from relgate.store.tables import candidates, deliveries, parts, plans
from relgate_worker.protocol.inputs import Part


class ListedCandidate(NamedTuple):
    """A candidate without its document, which can be large."""

    id: str
    product: str
    version: str
    channel: str
    variant: str
    platform: str
    submitted_at: float
    superseded_by: str | None
    baseline: str | None
    shipped: JsonObject | None
    revision: int
    verdict: Verdict
    finished: bool
    marks: JsonObject | None
    review_at: float | None


class CandidateRevision(NamedTuple):
    id: str
    product: str
    revision: int


class CandidateVersion(NamedTuple):
    id: str
    version: str


class VanishedTests(NamedTuple):
    baseline: str | None
    vanished: Mapping[str, JsonObject] | None


class CandidateFilter(NamedTuple):
    """None matches every candidate."""

    product: str | None = None
    version: str | None = None
    channel: str | None = None
    variant: str | None = None


_CANDIDATES = query(CandidateRecord, candidates)
_NEWEST_FIRST = (
    query(ListedCandidate, candidates)
    .where(candidates.c.trials_of.is_(None))
    .order_by(candidates.c.seq.desc())
)
_THIS = candidates.c.id == bindparam("candidate")
_IS_SHIPPED = candidates.c.shipped.is_not(None)
_DUE = select(candidates.c.id).where(candidates.c.review_at <= bindparam("now"))
_DUE_WITH_BASELINE = _DUE.where(
    candidates.c.baseline.is_not(None),
    ~candidates.c.finished,
    candidates.c.trials_of.is_(None),
)
_BY_ID = _CANDIDATES.where(_THIS)
_VERSION = select(candidates.c.version).where(_THIS)
_FILE_LOSSES = select(candidates.c.file_losses).where(_THIS)
_BASELINE = select(candidates.c.baseline).where(_THIS)
_VANISHED = query(VanishedTests, candidates).where(_THIS)
_REVISION = query(CandidateRevision, candidates).where(_THIS)
_OF_VERSION = _CANDIDATES.where(
    candidates.c.product == bindparam("product"), candidates.c.version == bindparam("version")
).order_by(candidates.c.seq)
_CURRENT = _OF_VERSION.where(candidates.c.superseded_by.is_(None))
_UPDATE = update(candidates).where(_THIS)
_MARK = _UPDATE.values(revision=candidates.c.revision + 1, review_at=0)
_PARTS = query(PartRecord, parts)
_PARTS_OF = _PARTS.where(parts.c.candidate == bindparam("candidate")).order_by(parts.c.name)
_PARTS_IN = _PARTS.where(parts.c.state.in_(bindparam("states")))


def get(sql: Connection, candidate: str) -> CandidateRecord | None:
    return _BY_ID.first(sql, candidate=candidate)


def ids_starting_with(sql: Connection, prefix: str, limit: int) -> Sequence[str]:
    ids = select(candidates.c.id).where(candidates.c.id.startswith(prefix, autoescape=True))
    return sql.scalars(ids.order_by(candidates.c.seq.desc()).limit(limit)).all()


def revision_of(sql: Connection, candidate: str) -> CandidateRevision | None:
    return _REVISION.first(sql, candidate=candidate)


def baseline_of(sql: Connection, candidate: str) -> str | None:
    baseline: str | None = sql.scalar(_BASELINE, {"candidate": candidate})
    return baseline


def vanished_tests_of(sql: Connection, candidate: str) -> VanishedTests:
    return _VANISHED.one(sql, candidate=candidate)


def version_of(sql: Connection, candidate: str) -> str:
    version: str = sql.execute(_VERSION, {"candidate": candidate}).scalar_one()
    return version


def file_losses_of(sql: Connection, candidate: str) -> JsonObject | None:
    losses: JsonObject | None = sql.scalar(_FILE_LOSSES, {"candidate": candidate})
    return losses


def plan_document(sql: Connection, digest: str) -> JsonObject | None:
    document: JsonObject | None = sql.scalar(
        select(plans.c.document).where(plans.c.digest == digest)
    )
    return document


def _same_series(of: Candidate | CandidateRecord) -> list[ColumnElement[bool]]:
    """A series is the candidates of one product, channel, variant and platform."""
    return [
        candidates.c.product == of.product,
        candidates.c.channel == of.channel,
        candidates.c.variant == of.variant,
        candidates.c.platform == of.platform,
    ]


def revisions(sql: Connection, new: Candidate) -> list[CandidateRecord]:
    """Every candidate that `new` would supersede or repeat, newest first."""
    same = _CANDIDATES.where(*_same_series(new), candidates.c.version == new.version)
    return same.order_by(candidates.c.seq.desc()).all(sql)


def newest(
    sql: Connection, limit: int, wanted: CandidateFilter, before: int | None = None
) -> list[ListedCandidate]:
    found = _NEWEST_FIRST.where(*matching(candidates, wanted)).limit(limit)
    return (found.where(candidates.c.seq < before) if before else found).all(sql)


def of_version(sql: Connection, product: str, version: str) -> list[CandidateRecord]:
    """The version's candidates, including superseded ones, oldest first."""
    return _OF_VERSION.all(sql, product=product, version=version)


def current(sql: Connection, product: str, version: str) -> list[CandidateRecord]:
    """The version's candidates that nothing has superseded, oldest first."""
    return _CURRENT.all(sql, product=product, version=version)


def siblings(sql: Connection, of: CandidateRecord) -> dict[str, CandidateRecord]:
    """The current candidates of the same version, channel and platform, by variant."""
    found = current(sql, of.product, of.version)
    return {
        it.variant: it for it in found if (it.channel, it.platform) == (of.channel, of.platform)
    }


def since(sql: Connection, first: CandidateRecord) -> Sequence[str]:
    """The ids of a candidate and of its product's later ones."""
    ids = select(candidates.c.id).filter_by(product=first.product)
    return sql.scalars(ids.where(candidates.c.seq >= first.seq)).all()


def earlier(
    sql: Connection, of: CandidateRecord, limit: int, passed: bool = False
) -> list[ListedCandidate]:
    """Earlier candidates of the same series, newest first."""
    found = _NEWEST_FIRST.where(*_same_series(of), candidates.c.seq < of.seq).limit(limit)
    return (found.where(candidates.c.passed_at.is_not(None)) if passed else found).all(sql)


def earlier_revisions(sql: Connection, of: CandidateRecord, limit: int) -> list[CandidateRevision]:
    """Earlier candidates of the same series, newest first."""
    found = query(CandidateRevision, candidates).where(*_same_series(of), candidates.c.seq < of.seq)
    return found.order_by(candidates.c.seq.desc()).limit(limit).all(sql)


def last_passed(sql: Connection, before: CandidateRecord) -> ListedCandidate | None:
    return next(iter(earlier(sql, before, 1, passed=True)), None)


def shipped_in_series(sql: Connection, of: CandidateRecord) -> list[CandidateVersion]:
    """Newest first."""
    found = query(CandidateVersion, candidates).where(*_same_series(of), _IS_SHIPPED)
    return found.order_by(candidates.c.seq.desc()).all(sql)


def shipped_release(sql: Connection, new: Candidate) -> CandidateRecord | None:
    """A shipped build of the same version and channel."""
    found = _OF_VERSION.where(candidates.c.channel == new.channel, _IS_SHIPPED)
    return found.first(sql, product=new.product, version=new.version)


def newest_in_series(sql: Connection, of: CandidateRecord) -> CandidateRecord | None:
    current = candidates.c.superseded_by.is_(None), candidates.c.cancelled_by.is_(None)
    found = _CANDIDATES.where(*_same_series(of), *current)
    return found.order_by(candidates.c.seq.desc()).limit(1).first(sql)


def has_predecessor(sql: Connection, of: CandidateRecord) -> bool:
    ids = select(candidates.c.id).filter_by(product=of.product, version=of.version)
    replaced = ids.where(candidates.c.superseded_by == of.id, candidates.c.seq < of.seq)
    return sql.scalar(replaced.limit(1)) is not None


def unfinished_in_series(sql: Connection, of: CandidateRecord) -> list[CandidateRecord]:
    running = _CANDIDATES.where(~candidates.c.finished, candidates.c.superseded_by.is_(None))
    return running.where(*_same_series(of)).order_by(candidates.c.seq).all(sql)


def may_have_passed(sql: Connection, of: CandidateRecord, now: float) -> Sequence[str]:
    """The candidates of the same series that have never passed, and are due for review."""
    due = select(candidates.c.id).where(candidates.c.review_at <= now, *_same_series(of))
    return sql.scalars(due.where(candidates.c.passed_at.is_(None)).order_by(candidates.c.seq)).all()


def due_for_review(sql: Connection, now: float) -> Sequence[str]:
    return sql.scalars(_DUE, {"now": now}).all()


def due_with_baseline(sql: Connection, now: float) -> Sequence[str]:
    return sql.scalars(_DUE_WITH_BASELINE, {"now": now}).all()


def still_compared(sql: Connection, submitted_after: float) -> set[str]:
    """The recent, running and shipped candidates, each series' last pass, and their baselines."""
    series = [candidates.c[name] for name in ("product", "channel", "variant", "platform")]
    last = select(func.max(candidates.c.seq)).where(candidates.c.passed_at.is_not(None))
    wanted = or_(
        candidates.c.submitted_at > submitted_after,
        ~candidates.c.finished,
        _IS_SHIPPED,
        candidates.c.seq.in_(last.group_by(*series)),
    )
    named = select(candidates.c.id, candidates.c.baseline, candidates.c.trials_of)
    rows = sql.execute(named.where(wanted))
    return {it for row in rows for it in row if it}


def add_plan(sql: Connection, digest: str, document: object) -> None:
    if not sql.scalar(select(plans.c.digest).where(plans.c.digest == digest)):
        sql.execute(insert(plans).values(digest=digest, document=document))


def add(
    sql: Connection,
    candidate_id: str,
    candidate: Candidate,
    *,
    digest: str,
    plan: str,
    priority: int,
    fail_fast: bool,
    submitted_at: float,
    submitted_by: str,
) -> None:
    new = insert(candidates).values(
        id=candidate_id,
        **candidate.model_dump(include={"product", "version", "channel", "variant", "platform"}),
        digest=digest,
        document=candidate.model_dump(mode="json"),
        plan=plan,
        priority=priority,
        fail_fast=fail_fast,
        submitted_at=submitted_at,
        submitted_by=submitted_by,
    )
    sql.execute(new)


def replace_document(sql: Connection, candidate: str, document: Candidate) -> None:
    _update(sql, candidate, document=document.model_dump(mode="json"))


def supersede(sql: Connection, candidate: str, by: str) -> None:
    _update(sql, candidate, superseded_by=by)


def cancel(sql: Connection, candidate: str, actor: str) -> None:
    _update(sql, candidate, cancelled_by=actor)


def confirm(sql: Connection, candidate: str) -> None:
    _update(sql, candidate, in_doubt_since=None)


def set_forced_over(sql: Connection, candidate: str, failed: str | None) -> None:
    _update(sql, candidate, forced_over=failed)


def set_run_url(sql: Connection, candidate: str, url: str) -> None:
    _update(sql, candidate, run_url=url)


def set_shipped(sql: Connection, candidate: str, shipped: JsonObject | None) -> None:
    _update(sql, candidate, shipped=shipped)


def set_baseline(
    sql: Connection, candidate: str, baseline: str | None, vanished: Mapping[str, JsonObject]
) -> None:
    _update(sql, candidate, baseline=baseline, vanished=vanished or None)


def set_file_losses(sql: Connection, candidate: str, losses: JsonObject) -> None:
    _update(sql, candidate, file_losses=losses)


def record_review(
    sql: Connection,
    candidate: str,
    verdict: Verdict,
    *,
    finished: bool,
    marks: JsonObject,
    passed_at: float | None,
    review_at: float | None,
) -> None:
    _update(
        sql,
        candidate,
        verdict=verdict,
        finished=finished,
        marks=marks,
        passed_at=passed_at,
        review_at=review_at,
    )


def mark_changed(sql: Connection, ids: Collection[str]) -> None:
    sql.execute(_MARK, [{"candidate": candidate} for candidate in ids])


def _update(sql: Connection, candidate: str, **values: object) -> None:
    sql.execute(_UPDATE, {"candidate": candidate, **values})


def add_parts(sql: Connection, candidate: str, states: Mapping[str, PartState]) -> None:
    if states:
        rows = [{"candidate": candidate, "name": name, "state": it} for name, it in states.items()]
        sql.execute(insert(parts), rows)


def parts_of(sql: Connection, candidate: str) -> list[PartRecord]:
    return _PARTS_OF.all(sql, candidate=candidate)


def parts_in(sql: Connection, states: Collection[PartState]) -> list[PartRecord]:
    return _PARTS_IN.all(sql, states=[*states])


def parts_with_pins(sql: Connection, candidate: str) -> Sequence[str]:
    """Pins stay when a later check finds that the files have changed or gone."""
    names = select(parts.c.name).filter_by(candidate=candidate).where(parts.c.pinned.is_not(None))
    return sql.scalars(names.order_by(parts.c.name)).all()


def pinned_part(sql: Connection, candidate: str, name: str) -> JsonObject | None:
    pinned: JsonObject | None = sql.scalar(
        select(parts.c.pinned).filter_by(candidate=candidate, name=name)
    )
    return pinned


def request_pinning(sql: Connection, part: PartRecord, state: PartState) -> None:
    _update_part(sql, part, state=state, generation=part.generation + 1, problem=None)


def store_pins(sql: Connection, part: PartRecord, pinned: Part) -> None:
    _update_part(sql, part, pinned=pinned.model_dump(mode="json"))


def mark_part_pinned(sql: Connection, part: PartRecord) -> None:
    _update_part(sql, part, state=PartState.PINNED, problem=None)


def mark_part_broken(sql: Connection, part: PartRecord, problem: str) -> None:
    _update_part(sql, part, state=PartState.BROKEN, problem=problem)


def _update_part(sql: Connection, part: PartRecord, **values: object) -> None:
    sql.execute(update(parts).filter_by(candidate=part.candidate, name=part.name), values)


def delivery(sql: Connection, delivery_id: str) -> DeliveryRecord | None:
    return query(DeliveryRecord, deliveries).where(deliveries.c.id == delivery_id).first(sql)


def add_delivery(sql: Connection, delivery_id: str, body_digest: str, candidate: str) -> None:
    values = {"id": delivery_id, "body_digest": body_digest, "candidate": candidate}
    sql.execute(insert(deliveries), values)
