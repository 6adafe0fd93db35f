"""Giving a host its next jobs in the reply to its report, which saves a message and a claim."""

from relgate.core.common.errors import RefusedError, UnavailableError
from relgate.service.common.context import WriteTransaction
from relgate.service.jobs.attempts import claim
from relgate.service.scheduling.dispatch import SCHEDULER, dispatch
from relgate.store import attempts
from relgate_worker.protocol.hosts import Handover

_FEW_WRITERS = 4


def hand_over(tx: WriteTransaction, host: str) -> Handover:
    """Makes the scheduler's pass in the report's own write, and claims what this host gets.

    On a busy server, it is left to the scheduler, which makes one pass for many reports.
    """
    if tx.services.database.turns.waiting > _FEW_WRITERS or not tx.services.leads(tx):
        return Handover()
    tx.let_scheduler_sleep()
    try:
        tx.actor = SCHEDULER
        assigned = dispatch(tx, replying_to=host)
        tx.actor = host
        return Handover(claimed=tuple(claim(tx, host, attempt) for attempt in assigned))
    except RefusedError as error:  # The worker would take it for a refusal of its report.
        raise UnavailableError(f"the next job cannot start: {error}; report again") from error


def hand_over_again(tx: WriteTransaction, host: str, reported: str) -> Handover:
    """The first reply may be lost. The host must claim these, as they may have ended since."""
    return Handover(start=tuple(attempts.handed_over_after(tx.sql, host, [reported])))
