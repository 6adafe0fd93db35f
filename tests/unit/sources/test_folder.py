import os

import pytest

from relgate_worker.sources import Sources, pinning
from tests.support.sources import pin, problem, read, sha256


@pytest.fixture
def release(tmp_path):
    (tmp_path / "release/sub").mkdir(parents=True)
    (tmp_path / "release/a.whl").write_text("a")
    (tmp_path / "release/sub/b.whl").write_text("bb")
    (tmp_path / "secret").write_text("secret")
    return tmp_path / "release"


def test_every_file_is_pinned_by_its_own_bytes(release):
    found = {
        path: (file.sha256, file.size_bytes, file.stamp) for path, file in pin(release).items()
    }
    assert found == {"a.whl": (sha256("a"), 1, None), "sub/b.whl": (sha256("bb"), 2, None)}


def test_artifacts_are_only_the_files_at_the_top(release):
    assert list(pin(release, "artifacts")) == ["a.whl"]


def test_a_single_file_is_a_part(release):
    assert read(pin(release / "sub/b.whl")["b.whl"]) == b"bb"


def test_a_missing_folder_is_refused_at_once(tmp_path):
    with problem("candidate", "input-missing", tmp_path / "typo"):
        Sources(None).check(str(tmp_path / "typo"))


def test_a_refusal_does_not_tell_whether_a_forbidden_path_exists(release):
    for name in ("secret", "absent"):
        with problem("candidate", "source-not-allowed"):
            Sources([str(release)]).check(str(release.parent / name))


def test_a_link_is_followed_only_to_an_allowed_place(release):
    (release / "latest").symlink_to("sub")
    assert "latest/b.whl" in pin(release, allowed=[release])
    (release / "c.whl").symlink_to("../secret")
    with problem("candidate", "source-not-allowed", "c.whl"):
        pin(release, allowed=[release])


def test_a_link_swapped_in_after_pinning_is_not_read(release):
    file = pin(release, allowed=[release])["a.whl"]
    sources = Sources([str(release)])
    assert sources.local_path(file) == release / "a.whl"
    (release / "a.whl").unlink()
    (release / "a.whl").symlink_to("../secret")
    assert sources.local_path(file) is None
    with problem("candidate", "source-not-allowed"):
        read(file, [str(release)])


def test_a_prefix_may_itself_be_a_link(release):
    (release.parent / "current").symlink_to(release)
    assert len(pin(release, allowed=[release.parent / "current"])) == 2


def test_a_link_back_to_a_parent_ends_the_walk(release):
    (release / "sub/up").symlink_to("..")
    assert list(pin(release)) == ["a.whl", "sub/b.whl"]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda folder: os.mkfifo(folder / "odd"), "bad-source"),
        (lambda folder: (folder / "odd").symlink_to("nowhere"), "input-missing"),
        (lambda folder: (folder / "odd\n").touch(), "bad-source"),
        (lambda folder: (folder / "odd\udcff").touch(), "bad-source"),
    ],
)
def test_an_unusable_entry_is_named_and_never_skipped(release, make, reason):
    make(release)
    with problem("candidate", reason, "odd"):
        pin(release)


@pytest.mark.parametrize("content", ["b", "", "longer", None])
def test_a_file_that_changed_after_pinning_is_named(release, content):
    file = pin(release)["a.whl"]
    (release / "a.whl").unlink()
    if content is not None:
        (release / "a.whl").write_text(content)
    with problem("candidate", "input-changed", "a.whl"):
        read(file)


@pytest.mark.parametrize(
    ("name", "template", "encoding"),
    [
        ("a.whl.sha256sum", "{lower}\n", "ascii"),
        ("a.whl.sha256sum", "\r\n{upper} *dist/a.whl\r\n\r\n", "utf-8-sig"),
        ("a.whl.sha256", "{lower}  a.whl\r\n", "utf-16"),
        ("a.whl.SHA256", "SHA256 (a.whl) = {lower}", "ascii"),
        ("SHA256SUMS", "{lower}  ./a.whl\n" + "0" * 64 + "  SHA256SUMS\n", "ascii"),
    ],
)
def test_a_checksum_file_is_believed_only_when_it_is_right(release, name, template, encoding):
    def faults(digest):
        text = template.format(lower=digest, upper=digest.upper())
        (release / name).write_bytes(text.encode(encoding))
        files = pin(release)
        assert files["a.whl"].sha256 == sha256("a")
        return [file.fault for file in files.values() if file.fault]

    assert faults(sha256("a")) == []
    [fault] = faults(sha256("other"))
    assert all(word in fault for word in ("a.whl", sha256("a"), sha256("other")))


def test_a_checksum_file_without_a_digest_is_a_fault(release):
    (release / "a.whl.sha256sum").write_text("<html>Not found</html>")
    assert "a.whl.sha256sum" in pin(release)["a.whl"].fault


def test_too_many_files_are_refused(release, monkeypatch):
    monkeypatch.setattr(pinning, "MAX_FILES", 1)
    with problem("candidate", "source-too-large", "more than 1 files"):
        pin(release)
