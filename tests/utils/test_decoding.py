import pytest

from dice_hf.utils.decoding import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["José", "Zoë", "Müller", "“it’s”", "€5", "Šimon", "Éé", "a" * 10**6 + "é", ""], ids=len
)
def test_short_texts_keep_their_letters(encoding, text):
    assert decode(text.encode(encoding), "a.txt") == text


@pytest.mark.parametrize("data", [b"a\r\rb\r", b"a\r\n\r\nb\r\n", b"a\r\r\nb\n"])
def test_blank_lines_survive_any_line_end(data):
    assert decode(data, "a.txt") == "a\n\nb\n"


def test_a_code_fence_is_text():
    assert decode(b"```\na\n```\n", "a.md") == "```\na\n```\n"


@pytest.mark.parametrize("data", [b"%PDF-1.4\n", b"{\\rtf1 Ann}", b"\x89PNG\r\n\x1a\n\0\0"])
def test_what_is_no_text_is_refused(data):
    with pytest.raises(ValueError, match="cv is not plain text"):
        decode(data, "cv")
