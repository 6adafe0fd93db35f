"""The rules of wheel-install and native-package, with their default severities."""

from relgate_worker.protocol.jobs import Severity

INSTALL_RULES: dict[str, Severity] = {}
