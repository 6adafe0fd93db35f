import base64

from hypothesis import given
from hypothesis import strategies as st

from relgate_worker.reports.masking import Masker


def masked(secrets, chunks):
    masker = Masker(secrets)
    return b"".join(map(masker.feed, chunks)) + masker.flush()


@given(
    st.lists(st.text("abc", min_size=1, max_size=5), max_size=3),
    st.lists(st.text("abc\n", max_size=6).map(str.encode), max_size=10),
)
def test_any_chunking_gives_the_same_output_and_it_holds_no_secret(secrets, chunks):
    output = masked(secrets, chunks)
    assert output == masked(secrets, [b"".join(chunks)])
    assert not any(secret.encode() in output for secret in secrets)


def test_only_what_may_begin_a_secret_is_held_back():
    masker = Masker(["hunter22"])
    assert masker.feed(b"token: hunt") == b"token: "
    assert masker.feed(b"ing\n") == b"hunting\n"
    assert masker.feed(b"hunt") == b""
    assert masker.flush() == b"hunt"


def test_overlapping_secrets_leave_no_piece_of_either():
    assert masked(["abcd", "cdef"], [b"<abc", b"def>"]) == b"<***>"


def test_a_secret_is_masked_as_programs_encode_it():
    secret = 'p@ss "wörd"/1'
    masker = Masker([secret])
    assert masker.text("https://u:p%40ss%20%22w%C3%B6rd%22%2F1@host") == "https://u:***@host"
    assert masker.text(r'{"key": "p@ss \"w\u00f6rd\"/1"}') == '{"key": "***"}'
    assert masker.text(base64.b64encode(f"{secret}\n".encode()).decode()).startswith("***")


def test_each_line_of_a_key_is_masked_behind_a_prefix():
    masker = Masker(["{\nfirst-key-line\nsecond-key-line\n}\n"])
    assert masker.text("1: first-key-line\r\n1: second-key-line\r\n}") == "1: ***\r\n1: ***\r\n}"


def test_an_empty_secret_masks_nothing():
    assert masked(["", " "], [b"a b"]) == b"a b"


def test_the_start_of_a_secret_is_masked_where_a_message_was_cut():
    masker = Masker(["hf_0123456789abcdef"])

    assert masker.text("a hf_012345\nb hf_0123456…\nc hf_") == "a ***\nb ***\nc hf_"
