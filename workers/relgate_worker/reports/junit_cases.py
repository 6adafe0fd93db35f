"""What the elements of a JUnit file mean, as pytest, googletest and ctest write them."""

import math
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from relgate_worker.protocol.reports import MAX_REPORT_BYTES, Case, CaseStatus

MAX_MESSAGE_CHARS = 2000
MAX_CASES_BYTES = MAX_REPORT_BYTES // 2  # leaves room for the listing of the same tests
_SHORT_MESSAGE_CHARS = 100
_MAX_MESSAGES_CHARS = 4 * 2**20
_JSON_BYTES_PER_CASE = 80
_MAX_DEPTH = 100
_WESTMOST_ZONE_S = 12 * 3600

# googletest gives the place a line of its own, and a summary shows only the first line.
_LONE_PLACE = re.compile(r"\A(\S+:\d+)\n")
_SUITES = ("testsuites", "testsuite")
_FAULTS = ("failure", "error")
_CTEST_STATUSES = ("run", "fail", "notrun", "disabled")


class UntrustedReportError(Exception):
    """Its text completes a sentence that starts with the file's name."""


class CaseList:
    """The cases of one job, kept small enough to send."""

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self._message_chars = 0
        self._bytes = 0

    def add(self, case: Case) -> None:
        self._message_chars += len(case.message)
        if self._message_chars > _MAX_MESSAGES_CHARS:
            case = case.model_copy(update={"message": case.message[:_SHORT_MESSAGE_CHARS]})
        self._bytes += len((case.name + case.message).encode()) + _JSON_BYTES_PER_CASE
        if self._bytes > MAX_CASES_BYTES:
            raise UntrustedReportError(
                f"has more cases than one job can report ({len(self.cases)} were read); "
                "use more shards"
            )
        self.cases.append(case)


@dataclass
class _OpenCase:
    attributes: dict[str, str]
    is_ctest: bool
    faults: list[str] = field(default_factory=list)
    skip: str | None = None
    output_tail: str = ""
    is_collection_skip: bool = False

    def finish(self) -> Case:
        classname, name = self.attributes.get("classname"), self.attributes.get("name")
        status, message = self._outcome()
        return Case(
            name=".".join(filter(None, (classname, name))) or "(unnamed)",
            status=status,
            duration_s=_number(self.attributes.get("time")),
            message=_LONE_PLACE.sub(r"\1: ", message.strip())[:MAX_MESSAGE_CHARS],
            wrapper=self.is_ctest or self.is_collection_skip,
        )

    def _outcome(self) -> tuple[CaseStatus, str]:
        status, result = self.attributes.get("status"), self.attributes.get("result")
        if self.faults or status in ("fail", "failed", "error"):
            return CaseStatus.FAILED, "\n".join([*self.faults, self.output_tail.strip()])
        if status == "disabled" or result == "suppressed":
            return CaseStatus.SKIPPED, "disabled"
        if self.is_ctest and status == "notrun":
            # ctest calls a missing executable or a failed fixture "skipped" too.
            on_purpose = (self.skip or "").startswith("SKIP_")
            last_line = self.output_tail.strip().rpartition("\n")[2]
            message = ": ".join(filter(None, (self.skip, last_line)))
            return CaseStatus.SKIPPED if on_purpose else CaseStatus.NOT_RUN, message
        if self.skip is not None or "skipped" in (status, result) or status == "notrun":
            return CaseStatus.SKIPPED, self.skip or ""
        if not self.attributes.get("name"):  # from pytest, when a test ends the whole run
            return CaseStatus.NOT_RUN, "the test runner was interrupted during this test"
        if "line" in self.attributes and not {"classname", "time"} & self.attributes.keys():
            return CaseStatus.NOT_RUN, "only listed: --gtest_list_tests wrote this report"
        return CaseStatus.PASSED, ""


class CaseCollector:
    """The target of an XML parser. It holds one case at a time, whatever the file's size."""

    def __init__(self, cases: CaseList) -> None:
        self.ran_by: float | None = None  # the latest moment that a suite's timestamp can mean
        self._cases = cases
        self._path: list[str] = []
        self._case: _OpenCase | None = None
        self._detail: dict[str, str] = {}  # the attributes of the open failure, error or skip
        self._text = ""
        self._previous: Case | None = None
        self._claims_faults = False
        self._found_faults = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        if not self._path and tag not in _SUITES:
            raise UntrustedReportError(
                f"is not JUnit: its root is <{tag[:40]}>; narrow the suite's `results`"
            )
        if len(self._path) >= _MAX_DEPTH or (tag == "testcase" and self._case):
            raise UntrustedReportError("is not JUnit: its elements nest too deeply")
        self._path.append(tag)
        if tag in _SUITES:
            self._note_suite(attributes)
        elif tag == "testcase":
            self._case = _OpenCase(attributes, self._is_ctest(attributes))
        elif tag in (*_FAULTS, "skipped"):
            self._detail, self._text = attributes, ""

    def data(self, text: str) -> None:
        tag = self._path[-1]
        if tag in (*_FAULTS, "skipped"):
            self._text += text[: MAX_MESSAGE_CHARS - len(self._text)]
        elif tag == "system-out" and self._case and self._case.is_ctest:
            self._case.output_tail = (self._case.output_tail + text)[-MAX_MESSAGE_CHARS // 2 :]

    def end(self, _: str) -> None:
        tag = self._path.pop()
        if self._case is None:
            self._claims_faults |= tag in _FAULTS
        elif tag in _FAULTS:
            if sum(map(len, self._case.faults)) + len(self._case.faults) < MAX_MESSAGE_CHARS:
                self._case.faults.append(self._fault_message())
        elif tag == "skipped":
            self._note_skip(self._case)
        elif tag == "testcase":
            self._add(self._case.finish())
            self._case = None

    def close(self) -> None:
        if self._claims_faults and not self._found_faults:
            raise UntrustedReportError("counts failures or errors, but names no failed case")

    def _is_ctest(self, attributes: dict[str, str]) -> bool:
        return (
            self._path == ["testsuite", "testcase"]
            and attributes.get("status") in _CTEST_STATUSES
            and attributes.get("classname") == attributes.get("name")
        )

    def _note_suite(self, attributes: dict[str, str]) -> None:
        self._claims_faults |= any(_number(attributes.get(key)) for key in ("failures", "errors"))
        try:
            time = datetime.fromisoformat(attributes.get("timestamp", ""))
        except ValueError:
            return
        if time.year > 1970:  # googletest dates a suite that it did not run at the epoch
            unknown_zone_s = 0 if time.tzinfo else _WESTMOST_ZONE_S
            moment = time.replace(tzinfo=time.tzinfo or UTC).timestamp() + unknown_zone_s
            self.ran_by = max(self.ran_by or 0, moment)

    def _fault_message(self) -> str:
        message, text = self._detail.get("message", "").strip(), self._text.strip()
        return text if text.startswith(message) else f"{message}\n{text}".strip()

    def _note_skip(self, case: _OpenCase) -> None:
        message = self._detail.get("message") or self._text
        if self._detail.get("type") == "pytest.xfail":
            message = f"expected failure: {message}".removesuffix(": ")
        # pytest reports a module that skips itself as one case, in every shard.
        case.is_collection_skip = message == "collection skipped"
        case.skip = self._text if case.is_collection_skip else message

    def _add(self, case: Case) -> None:
        previous = self._previous
        failed = case.status is CaseStatus.FAILED
        if failed and previous and (previous.name, previous.status) == (case.name, case.status):
            # pytest gives a failure and the error in its teardown as two cases.
            self._cases.cases.pop()
            half = MAX_MESSAGE_CHARS // 2
            message = f"{previous.message[: half - 1]}\n{case.message[:half]}"
            duration_s = max(previous.duration_s, case.duration_s)
            case = case.model_copy(update={"message": message, "duration_s": duration_s})
        self._found_faults |= case.status in (CaseStatus.FAILED, CaseStatus.NOT_RUN)
        self._cases.add(case)
        self._previous = case


def _number(text: str | None) -> float:
    try:
        number = float((text or "0").replace(",", ""))
    except ValueError:
        return 0
    return number if math.isfinite(number) and number > 0 else 0
