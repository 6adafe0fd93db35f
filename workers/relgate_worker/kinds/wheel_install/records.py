"""The facts that payload/wheel_check/ records."""

from typing import Self

from pydantic import BaseModel, ValidationError

from relgate_worker.kinds.install_facts import Facts, incomplete


class Record(BaseModel):
    @classmethod
    def read(cls, facts: Facts, name: str) -> Self:
        try:
            return cls.model_validate_json(facts.text(name))
        except ValidationError:
            raise incomplete(name) from None


class Install(Record):
    python: str
    exit_code: int
    output: str  # its end
    notices: list[str]  # all its lines on failed fetches, unknown extras and files used
    unsuited: list[str]  # the candidate's projects that have no file for this Python


class Installed(Record):
    project: str
    version: str
    file: str | None  # the candidate's file of this version
    differing: dict[str, str | None]  # path that is not as in `file`: who else wrote there
    is_empty: bool  # no files and no requirements


class Import(Record):
    module: str
    project: str
    required: bool
    error: str | None


class Checks(Record):
    installed: list[Installed]
    broken_requirements: list[str]
    imports: list[Import]
    missing_paths: list[str]
    uninstrumented: bool  # a sanitizer's variant, with ELF files, and none of them built with it
