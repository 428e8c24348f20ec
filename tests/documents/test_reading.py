import base64
import zlib

import pytest

import dice_hf
from dice_hf.documents.formats.base import MAX_BYTES, MAX_PAGES
from dice_hf.documents.reading import document_text

pytest.importorskip("docx")
from made_up import joined, mail, pdf, picture, word, zipped

TEXT = "Zoë Okafor leads a crew."
HEAD = "From: Zoë Okafor <zoe@example.org>\nSubject: Application\n\n"
LOCKED = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"
READ = {
    "cv.PDF": pdf(TEXT),
    "misnamed.txt": pdf(TEXT),
    "cv.docx": word(TEXT),
    "cv.html": "<meta charset=cp1252><style>p{}</style><p><b>Z</b>oë\nOkafor leads a crew.".encode("cp1252"),
    "linked.htm": "<a href=/zoe>Zoë Okafor</a> leads a crew.<img alt=Zoë src=x><script>a</script>".encode(),
    "cv.md": f"{TEXT}\r\n".encode("utf-8-sig"),
    "notepad.txt": TEXT.encode("utf-16"),
    "windows.txt": TEXT.encode("cp1252"),
}
REFUSED = {
    "scan.pdf": (picture("PDF"), "is a scan: page 1"),
    "locked.pdf": (pdf(TEXT, extra=LOCKED), "is encrypted"),
    "cut.pdf": (pdf(TEXT)[:60], "is damaged"),
    "text.pdf": (TEXT.encode(), "is not in PDF format"),
    "long.pdf": (joined(*[pdf("a")] * (MAX_PAGES + 1)), "501 pages"),
    "bomb.pdf": (pdf(TEXT).replace(b"BT", zlib.compress(bytes(MAX_BYTES + 1))), "unzips to more"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(99), "is encrypted"),
    "cut.docx": (word(TEXT)[:9000], "is damaged"),
    "bomb.docx": (zipped("word/document.xml", bytes(MAX_BYTES + 1)), "unzips to more"),
    "large.txt": (b"a" * (MAX_BYTES + 1), "larger than the limit"),
    "long.txt": (b"a " * 1_000_002, "characters"),
    "empty.txt": (b" \n", "holds no text"),
    "photo.png": (picture("PNG"), "not read"),
    "photo.txt": (picture("PNG"), "text"),
    "photo.html": (picture("PNG"), "is not in HTML format"),
    "cut.eml": (bytes(mail(TEXT, txt=b"a" * 999))[:-200], "cut short"),
    "odd.eml": (bytes(mail(TEXT)).replace(b"base64", b"base-64"), "unknown encoding"),
    "header.txt": (b"From: =?utf-8?b?Wm/Dqw==?=\n\nHello", "still encoded"),
    "pasted.txt": (b"See below.\n\n" + bytes(mail(TEXT)), "still encoded"),
}


@pytest.mark.parametrize("name", READ)
def test_each_format_gives_the_same_text(name, tmp_path):
    (tmp_path / name).write_bytes(READ[name])
    assert dice_hf.read_document(tmp_path / name) == TEXT


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(name, tmp_path):
    content, cause = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        dice_hf.read_document(tmp_path / name)


def test_every_part_of_a_word_file_is_read_once():
    data = word("Body", header="Header", footer="Footer", box="Box", row=("Gender", "Female"))
    lines = document_text(data, "cv.docx").splitlines()
    assert [line for line in lines if line] == ["Header", "Body", "Gender: Female", "Box", "Footer"]


def test_a_hyphen_that_ends_a_line_of_a_pdf_stays():
    assert document_text(pdf("Ana Ruiz-", "Okafor"), "cv.pdf") == "Ana Ruiz-\nOkafor"


@pytest.mark.parametrize("name", ["a.eml", "a.txt", "standard input"])
def test_an_email_is_decoded_with_its_attachments(name):
    message = mail("Dear Mr. Walsh,", pdf=pdf("In a PDF"), docx=word("In Word"), txt="Zoë".encode("cp1252"))
    message.add_attachment(mail("Forwarded"))
    expected = f"{HEAD}Dear Mr. Walsh, In a PDF In Word Zoë {HEAD}Forwarded"
    assert document_text(bytes(message), name).split() == expected.split()


def test_spaces_at_the_ends_of_lines_leave_nothing_undecoded():
    data = bytes(mail(TEXT)).replace(b"base64", b"BASE64 ")
    assert document_text(data, "a.eml") == HEAD + TEXT


def test_a_form_is_not_taken_for_an_email():
    form = "Received: 3 March\nName: Zoë Okafor\n\nShe leads a crew."
    assert document_text(form.encode(), "form.txt") == form


def test_a_body_is_read_once_and_without_its_pictures():
    message = mail(TEXT)
    message.add_alternative(f'<p>{TEXT}<img src="cid:logo">', subtype="html")
    message.get_payload()[1].add_related(picture("PNG"), "image", "png", cid="<logo>")
    assert document_text(bytes(message), "a.eml") == HEAD + TEXT


def test_a_photo_in_markdown_is_left_out():
    photo = base64.b64encode(picture("PNG"))
    assert document_text(b"![](data:image/png;base64,%s)" % photo, "cv.md") == "![]()"
