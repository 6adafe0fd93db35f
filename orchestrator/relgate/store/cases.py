"""Test cases. `case_storage` says how they are stored."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice
from typing import NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, insert, literal, select

from relgate.core.common.id_set import IdSet
from relgate.core.jobs.job import State
from relgate.store.case_storage import names, packing
from relgate.store.case_storage.packing import Block, CaseSets, Kind, NumberedCase, PackedCases
from relgate.store.job_records import JobTestCount
from relgate.store.records import JobRecord
from relgate.store.rows import query
from relgate.store.tables import attempts, candidates, case_blocks, case_sets, jobs, listings
from relgate_worker.protocol.reports import Case, CaseStatus


class StoredCase(NamedTuple):
    name: str
    status: CaseStatus
    duration_s: float
    message: str
    wrapper: bool


class AttemptCases(NamedTuple):
    """One attempt's cases, as sets."""

    attempt: int
    job: str
    group: str
    sets: bytes
    pruned_at: float | None

    def unpack(self) -> CaseSets:
        return packing.unpack_sets(self.sets)


class PastAttempt(NamedTuple):
    """`counts` means that the attempt is its job's newest."""

    seq: int
    candidate: str
    version: str
    channel: str
    variant: str
    platform: str
    job: str
    suite: str
    target: str | None
    group: str
    host: str
    ended_at: float | None
    simulated: bool
    number: int
    counts: bool


class PastCase(NamedTuple):
    """One run of a test."""

    case: NumberedCase
    attempt: PastAttempt


class HistoryFilter(NamedTuple):
    """None matches every run. Names match in any letter case."""

    target: str | None = None
    variant: str | None = None
    channel: str | None = None


_CANDIDATES_AT_ONCE = 4
_ATTEMPTS_AT_ONCE = 500
_ADD_SETS, _ADD_BLOCKS = insert(case_sets), insert(case_blocks)
_IS_NEWEST = attempts.c.number == jobs.c.attempts
_WITH_SETS = jobs.join(attempts).join(case_sets)
_SETS = query(AttemptCases, case_sets, attempts, jobs).select_from(_WITH_SETS)
_OF_ATTEMPT = _SETS.where(case_sets.c.attempt == bindparam("attempt"))
_OF_JOB = _SETS.where(attempts.c.job == bindparam("job")).order_by(case_sets.c.attempt)
_OF_CANDIDATE = _SETS.where(attempts.c.candidate == bindparam("candidate"))
_OF_NEWEST_ATTEMPTS = _OF_CANDIDATE.where(_IS_NEWEST).order_by(jobs.c.position)
_OF_ATTEMPTS = _SETS.where(case_sets.c.attempt.in_(bindparam("some")))
_NEWEST_WITH_CASES = _OF_NEWEST_ATTEMPTS.statement.with_only_columns(
    case_sets.c.attempt, attempts.c.job
)
_BLOCK = select(case_blocks.c.ids, case_blocks.c.details).where(
    case_blocks.c.attempt == bindparam("attempt"), case_blocks.c.position == bindparam("position")
)
_IDS_OF_BLOCKS = (
    select(case_blocks.c.ids)
    .filter_by(attempt=bindparam("attempt"))
    .order_by(case_blocks.c.position)
)
_PAST_ATTEMPTS = (
    query(PastAttempt, attempts, jobs, candidates, counts=_IS_NEWEST)
    .select_from(_WITH_SETS.join(candidates, candidates.c.id == attempts.c.candidate))
    .order_by(candidates.c.seq.desc(), jobs.c.position, attempts.c.number.desc())
)


def add(sql: Connection, attempt_seq: int, packed: PackedCases | None) -> None:
    if packed is None:
        return
    listing = packed.listing
    if listing and not sql.scalar(select(listings.c.sha256).filter_by(sha256=listing.sha256)):
        sql.execute(insert(listings), listing._asdict())
    sql.execute(
        _ADD_SETS,
        {
            "attempt": attempt_seq,
            "lowest": packed.bounds[0],
            "highest": packed.bounds[1],
            "listing": listing and listing.sha256,
            "sets": packed.sets,
        },
    )
    add_blocks(sql, attempt_seq, packed.blocks)


def add_blocks(sql: Connection, attempt_seq: int, blocks: Sequence[Block]) -> None:
    rows = [
        {"attempt": attempt_seq, "position": at, **it._asdict()} for at, it in enumerate(blocks)
    ]
    if rows:
        sql.execute(_ADD_BLOCKS, rows)


def copy(sql: Connection, from_seq: int, to_seq: int) -> None:
    for table in (case_sets, case_blocks):
        others = [column for column in table.c if column.name != "attempt"]
        rows = select(literal(to_seq), *others).where(table.c.attempt == from_seq)
        sql.execute(insert(table).from_select([table.c.attempt, *others], rows))


def of_attempt(sql: Connection, attempt_seq: int) -> AttemptCases | None:
    return _OF_ATTEMPT.first(sql, attempt=attempt_seq)


def of_newest_attempts(sql: Connection, candidate: str) -> list[AttemptCases]:
    """In the order of the jobs."""
    return _OF_NEWEST_ATTEMPTS.all(sql, candidate=candidate)


def attempts_of_group(
    sql: Connection, candidate: str, job: JobRecord | JobTestCount
) -> tuple[int, ...]:
    """Each shard's last attempt that passed or failed, if it has cases.

    `job` only names the group, and may belong to another candidate.
    """
    same = {"candidate": candidate, "suite": job.suite, "target": job.target, "group": job.group}
    return tuple(sorted(sql.scalars(_attempts_of_group(job.target is not None), same)))


@cache
def _attempts_of_group(has_target: bool) -> Select[int]:
    same = (jobs.c[name] == bindparam(name) for name in ("candidate", "suite", "group"))
    target = jobs.c.target == bindparam("target") if has_target else jobs.c.target.is_(None)
    shards = select(jobs.c.id).where(*same, target)
    is_judged = (attempts.c.state == State.PASSED) | (attempts.c.state == State.FAILED)
    judged = select(func.max(attempts.c.seq)).where(attempts.c.job.in_(shards), is_judged)
    wanted = case_sets.c.attempt.in_(judged.group_by(attempts.c.job))
    return select(case_sets.c.attempt).where(wanted)


def union_of(sql: Connection, attempt_seqs: Sequence[int]) -> CaseSets:
    pieces = names.in_pieces(attempt_seqs, _ATTEMPTS_AT_ONCE)
    return CaseSets.union(
        [it.unpack() for some in pieces for it in _OF_ATTEMPTS.all(sql, some=some)]
    )


def numbered(
    sql: Connection, of: AttemptCases, only: IdSet | None = None
) -> Iterator[NumberedCase]:
    """In the report's order, one block at a time. Pruned cases come after the others."""
    sets = of.unpack()
    present = sets.every if only is None else sets.every & only
    if not present:
        return
    wanted = None if only is None else set(present)
    in_full = []
    for position in count():
        block = sql.execute(_BLOCK, {"attempt": of.attempt, "position": position}).first()
        if block is None:
            break
        for case in packing.cases_in(Block(*block), wanted):
            if of.pruned_at:
                in_full.append(case.id)
            yield case
    if of.pruned_at:
        pruned = present - IdSet.of(in_full)
        for kind, kind_ids in sorted(sets.by_kind.items()):
            yield from (NumberedCase(it, kind, is_pruned=True) for it in kind_ids & pruned)


def kinds_in_order(sql: Connection, of: AttemptCases, only: IdSet) -> list[tuple[int, Kind]]:
    """Like `numbered`. It reads no durations or messages where the sets tell each case's kind."""
    found = [(it, kind) for kind, ids in of.unpack().by_kind.items() for it in ids & only]
    kinds = dict(found)
    if of.pruned_at or len(kinds) < len(found):
        return [(case.id, case.kind) for case in numbered(sql, of, only)]
    blocks = sql.scalars(_IDS_OF_BLOCKS, {"attempt": of.attempt}) if kinds else ()
    return [(it, kinds[it]) for ids in blocks for _, it in packing.places_in(ids, kinds.keys())]


def read(sql: Connection, of: AttemptCases | None, *statuses: CaseStatus) -> Iterator[StoredCase]:
    """The cases that have one of the statuses, or all of them."""
    if of is None:
        return
    found = numbered(sql, of, of.unpack().having(*statuses) if statuses else None)
    for piece in names.in_pieces(it for it in found if not statuses or it.kind.status in statuses):
        for name, it in zip(names.names_of(sql, (it.id for it in piece)), piece, strict=True):
            yield StoredCase(name, it.kind.status, it.duration_s, it.message, it.kind.wrapper)


def count_by_status(sql: Connection, of: AttemptCases | None) -> Counter[CaseStatus]:
    return Counter(it.kind.status for it in (numbered(sql, of) if of else ()))


def counted_names(sql: Connection, of: AttemptCases | None) -> list[str]:
    """The name of each case that counts as a test, as often as the report held it."""
    if of is None:
        return []
    counted = of.unpack().counted.by_kind
    return [*names.names_of(sql, (it.id for it in numbered(sql, of) if it.kind in counted))]


def failed_earlier(sql: Connection, job: str) -> list[Case]:
    """The failed cases of all the job's attempts so far."""
    return [
        Case(name=it.name, status=it.status, wrapper=it.wrapper)
        for attempt in _OF_JOB.all(sql, job=job)
        for it in read(sql, attempt, CaseStatus.FAILED)
    ]


def statuses_by_job(
    sql: Connection,
    candidate: str,
    tests: Sequence[str],
    read_before: dict[int, dict[str, CaseStatus]] | None = None,
) -> dict[str, dict[str, CaseStatus]]:
    """For each test, its last status in the newest attempt of each job that reported it.

    `read_before` collects each attempt's answer for the same tests, which never changes.
    """
    by_attempt = {} if read_before is None else read_before
    newest = sql.execute(_NEWEST_WITH_CASES, {"candidate": candidate}).all()
    unread = [attempt for attempt, _ in newest if attempt not in by_attempt]
    ids = dict(zip(tests, names.ids_of(sql, tests), strict=True)) if unread else {}
    named = defaultdict(list)
    for test, it in ids.items():
        named[it].append(test)
    wanted = IdSet.of(filter(None, named))
    for some in names.in_pieces(unread, _ATTEMPTS_AT_ONCE):
        for stored in _OF_ATTEMPTS.all(sql, some=some):
            statuses = _last_statuses(sql, stored, wanted).items()
            by_attempt[stored.attempt] = {test: last for it, last in statuses for test in named[it]}
    found: dict[str, dict[str, CaseStatus]] = {test: {} for test in tests}
    for attempt, job in newest:
        for test, status in by_attempt[attempt].items():
            found[test][job] = status
    return found


def statuses_in(sql: Connection, attempt_seq: int, tests: Sequence[str]) -> dict[str, CaseStatus]:
    """The last status of each of these tests that the attempt reported."""
    stored, ids = (
        of_attempt(sql, attempt_seq),
        dict(zip(tests, names.ids_of(sql, tests), strict=True)),
    )
    found = _last_statuses(sql, stored, IdSet.of(filter(None, ids.values()))) if stored else {}
    return {test: found[it] for test, it in ids.items() if it in found}


def _last_statuses(sql: Connection, of: AttemptCases, wanted: IdSet) -> dict[int, CaseStatus]:
    found: dict[int, CaseStatus] = {}
    repeated = []
    for kind, kind_ids in of.unpack().by_kind.items():
        for it in kind_ids & wanted:
            if it in found:
                repeated.append(it)
            found[it] = kind.status
    in_order = numbered(sql, of, IdSet.of(repeated)) if repeated else ()
    return found | {case.id: case.kind.status for case in in_order}


def failed_in(sql: Connection, candidate: str) -> set[str]:
    """The names of the tests that failed in the newest attempts."""
    found = of_newest_attempts(sql, candidate)
    return {
        *names.names_of(sql, IdSet.union(it.unpack().having(CaseStatus.FAILED) for it in found))
    }


def listings_of(sql: Connection, attempt_seqs: Collection[int]) -> dict[int, list[str]]:
    """The tests that each attempt listed. Attempts with equal listings share one list."""
    digests = select(case_sets.c.attempt, case_sets.c.listing).where(
        case_sets.c.attempt.in_(attempt_seqs), case_sets.c.listing.is_not(None)
    )
    found = {row.attempt: row.listing for row in sql.execute(digests)}
    lists = {
        digest: packing.unpack_listing(
            sql.execute(select(listings.c.names).filter_by(sha256=digest)).scalar_one()
        )
        for digest in set(found.values())
    }
    return {attempt: lists[digest] for attempt, digest in found.items()}


def history(
    sql: Connection,
    product: str,
    name: str,
    limit: int,
    wanted: HistoryFilter,
    among: Sequence[str] = (),
) -> list[PastCase]:
    """Every attempt's result for one test, newest candidate first. `among` names candidates."""
    [test] = names.ids_of(sql, [name])
    if not test:
        return []
    only = IdSet.of([test])
    runs = (
        PastCase(case, past)
        for past, attempt in _attempts_near(sql, product, test, wanted, among)
        for case in numbered(sql, attempt, only)
    )
    return list(islice(runs, limit))


def _attempts_near(
    sql: Connection, product: str, test: int, wanted: HistoryFilter, among: Sequence[str]
) -> Iterator[tuple[PastAttempt, AttemptCases]]:
    """The attempts whose range of ids holds the test's."""
    of_product = select(candidates.c.id).filter_by(product=product)
    if among:
        of_product = of_product.where(candidates.c.id.in_(among))
    for column, value in (
        (candidates.c.variant, wanted.variant),
        (candidates.c.channel, wanted.channel),
    ):
        if value:
            of_product = of_product.where(func.lower(column) == value.lower())
    near = [
        attempts.c.candidate.in_(bindparam("some")),
        attempts.c.reused_from.is_(None),  # Its tests ran once, in the original.
        case_sets.c.lowest <= test,
        case_sets.c.highest >= test,
    ]
    if wanted.target:
        near.append(func.lower(jobs.c.target) == wanted.target.lower())
    past_attempts, sets = _PAST_ATTEMPTS.where(*near), _SETS.where(*near)
    newest_first: Iterable[str] = sql.scalars(of_product.order_by(candidates.c.seq.desc())).all()
    for some in names.in_pieces(newest_first, _CANDIDATES_AT_ONCE):
        found = {it.attempt: it for it in sets.all(sql, some=some)}
        yield from ((it, found[it.seq]) for it in past_attempts.all(sql, some=some))
