"""The rules of wheel-install and native-package, with their default severities."""

from relgate_worker.protocol.jobs import Severity

INSTALL_RULES: dict[str, Severity] = {
    # Both kinds.
    "bad-package": "error",
    "install-failed": "error",
    "wrong-version": "error",
    "wrong-variant": "error",
    "wrong-file": "error",
    "ambiguous-file": "error",
    "file-conflict": "error",
    "empty-package": "error",
    "missing-package": "error",
    "missing-path": "error",
    "not-in-candidate": "warning",
    "not-instrumented": "warning",
    # wheel-install.
    "broken-requirement": "error",
    "unknown-extra": "error",
    "import-failed": "error",
    "unloadable-extension": "warning",
    # native-package.
    "bad-repository": "error",
    "bad-signature": "error",
    "script-failed": "error",
    "wrong-owner": "error",
    "writable-path": "error",
    "setuid-file": "error",
    "unresolved-library": "error",
    "removal-failed": "error",
    "leftover-package": "error",
    "leftover-file": "error",
    "other-release": "warning",
    "undeclared-metapackage": "warning",
    "library-off-path": "warning",
    "broken-link": "warning",
    "stray-file": "warning",
    "preinstalled": "warning",
}
