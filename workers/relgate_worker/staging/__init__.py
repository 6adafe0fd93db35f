"""The host's cache of verified inputs, and each job's private view of them."""

from relgate_worker.staging.fetcher import ThroughServer
from relgate_worker.staging.staged import Staged
from relgate_worker.staging.stager import Stager

__all__ = ["Staged", "Stager", "ThroughServer"]
