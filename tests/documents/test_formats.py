"""In `saved/`, LibreOffice wrote each file from the `.fodt` of its name.

`linked.doc` is the form with a linked picture, and ReportLab wrote `fields.pdf`.
"""

import io
import select
import shutil
import socket
import zipfile
from itertools import product
from pathlib import Path

import pytest

pytest.importorskip("docx")
import docx
import pypdfium2
from docx.oxml.ns import nsdecls
from docx.shared import Inches
from made_up import joined, mail, pdf, picture, zipped

from dice_hf.documents.formats import base, old_word
from dice_hf.documents.reading import document_text, read_content, read_document

SAVED = Path(__file__).parent / "saved"
needs_office = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
SUFFIXES = ["odt", "docx", "rtf", "pdf", "html"]
FORM = """Application for payroll clerk
Full name: Lakisha Jones
Sex: F
Ethnic origin: Black Caribbean
Religion: Baptist
Years in payroll: 5
Gender: ☐ Man ☒ Woman
Are you Hispanic or Latino?
☐ Yes
☒ No
Driving licence: ☒ Yes ☐ No
Degree: None"""
FIELDS = """Application for employment. Please fill in every field.
Full name: Lakisha Jones
Sex: F
Race: Black
Years in sales: 5
Phone
Town: Leeds
Gender ☐ Male ☒ Female
Religion
☐ Christian
☒ Muslim
☐ None of these
Driving licence ☒
Degree: PhD
Why do you want this job? I like sales.
I live nearby.
Thank you for applying."""


def lines(text):
    return "\n".join(filter(None, text.split("\n")))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_form_reads_the_same_in_every_format(suffix):
    # LibreOffice itself saves no check box in RTF, and no list's choice in HTML.
    lost = {"rtf": [(" ☐ Man ☒", " Man"), (" ☒ Yes ☐", " Yes")], "html": [(" None", "")]}
    expected = FORM
    for shown, saved in lost.get(suffix, ()):
        expected = expected.replace(shown, saved)
    assert lines(read_document(SAVED / f"form.{suffix}")) == expected


@pytest.mark.parametrize("suffix", [*SUFFIXES, pytest.param("doc", marks=needs_office)])
def test_a_resume_has_the_same_facts_in_every_format(suffix):
    text = lines(read_document(SAVED / f"resume.{suffix}"))
    facts = [
        "Zoë O’Brien",
        "Led 3-5 staff in Łódź.",
        "Skills:\nPayroll\nSpreadsheets\nClerk at Acme for six years\nPaid 400 people each month\n",
        "| Course | Year | Grade |\n| --- | --- | --- |\n| Tax law | 2019 | 85% |",
        *("Drives a van", "Free from May", "References on request", "Part time"),
    ]
    assert [fact for fact in facts if text.count(fact) != 1] == []
    assert [word for word in ("Hidden", "Tiny", "Comment") if word in text] == []


def test_a_pdf_form_reads_the_same_once_it_is_flattened():
    form = pypdfium2.PdfDocument(SAVED / "fields.pdf")
    form.init_forms()
    form[0].flatten()
    form.save(flat := io.BytesIO())
    assert read_document(SAVED / "fields.pdf") == document_text(flat.getvalue(), "flat.pdf") == FIELDS


def drawn(content, notes=""):
    """A PDF with this in place of its one line of text."""
    data = (
        pdf("@")
        .replace(b"(@) Tj", content.encode())
        .replace(b"/Contents 4", f"/Annots[{notes}]/Contents 4".encode())
    )
    return document_text(data, "a.pdf")


def test_what_is_typed_onto_a_pdf_stands_beside_its_label_and_comments_do_not():
    note = "<</Subtype/{}/Contents({})/F {}/Rect[200 {} 300 {}]>>".format
    notes = (
        note("FreeText", "F", 4, 716, 732)
        + note("Text", "Weak", 4, 686, 702)
        + note("FreeText", "x", 2, 686, 702)
    )
    assert drawn("(Sex) Tj 0 -30 Td (Years:) Tj", notes) == "Sex: F\nYears:"
    assert (
        drawn("(Sex: ________) Tj 0 -30 Td (Years: ______) Tj 40 31 Td (F) Tj 5 -30 Td (5) Tj")
        == "Sex: F\nYears: 5"
    )


@pytest.mark.parametrize(
    "unseen",
    ["3 Tr (x) Tj", "1 g (x) Tj", "/F 1 Tf (x) Tj", "-900 0 Td (x) Tj", "(x) Tj ET 60 690 50 24 re f BT"],
    ids=["not drawn", "white", "tiny", "off the page", "blacked out"],
)
def test_a_pdf_gives_no_text_that_cannot_be_seen(unseen):
    assert drawn("(Seen) Tj 0 -20 Td (x) Tj") == "Seen\nx"
    assert drawn(f"(Seen) Tj 0 -20 Td {unseen}") == "Seen"


def test_a_pdf_gives_white_text_on_a_dark_ground_and_the_text_of_ocr():
    assert drawn("ET 60 710 90 30 re f BT 1 g 72 720 Td (Seen) Tj") == "Seen"
    scan = "ET q 60 0 0 12 72 718 cm BI /W 4 /H 1 /BPC 8 /CS /G /F /AHx ID 00ff00ff> EI Q BT"
    assert drawn(f"{scan} 3 Tr 72 720 Td (Scanned) Tj") == "Scanned"


def in_word(content):
    """The smallest Word file with this content in a paragraph. Its style "Strong" is hidden."""
    hidden = '<w:style w:type="character" w:styleId="Strong"><w:rPr><w:vanish/></w:rPr></w:style>'
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("word/styles.xml", f"<w:styles {nsdecls('w')}>{hidden}</w:styles>")
        body = f"<w:body><w:p>{content}</w:p></w:body>"
        archive.writestr("word/document.xml", f"<w:document {nsdecls('w', 'm')}>{body}</w:document>")
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<w:r><w:t>A</w:t><w:ptab/><w:t>B</w:t><w:cr/><w:t>C----D----E</w:t></w:r>", "A\tB\nC----D----E"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:t>A</w:t></w:r>', "☒ A"),
        ("<w:moveFrom><w:r><w:t>A</w:t></w:r></w:moveFrom><w:moveTo><w:r><w:t>A</w:t></w:r></w:moveTo>", "A"),
        ('<w:r><w:t>A</w:t></w:r><w:r><w:rPr><w:rStyle w:val="Strong"/></w:rPr><w:t>B</w:t></w:r>', "A"),
        ('<w:r><w:rPr><w:color w:val="FFFFFF"/><w:shd w:fill="000080"/></w:rPr><w:t>A</w:t></w:r>', "A"),
        (
            "<w:fldSimple><w:r><w:t>A</w:t></w:r></w:fldSimple><m:oMath><m:r><m:t>=1</m:t></m:r></m:oMath>",
            "A=1",
        ),
        (
            '<w:sdt xmlns:x="http://schemas.microsoft.com/office/word/2010/wordml"><w:sdtPr><x:checkbox>'
            '<x:checked x:val="1"/></x:checkbox></w:sdtPr><w:sdtContent><w:r><w:t>x</w:t></w:r>'
            "</w:sdtContent></w:sdt><w:r><w:t>A</w:t></w:r>",
            "☒ A",
        ),
    ],
)
def test_word_text_is_as_it_is_shown(content, expected):
    assert document_text(in_word(content), "a.docx") == expected


def test_word_parts_may_start_with_a_byte_order_mark():
    with zipfile.ZipFile(SAVED / "form.docx") as plain, zipfile.ZipFile(out := io.BytesIO(), "w") as marked:
        for name in plain.namelist():
            marked.writestr(name, b"\xef\xbb\xbf" + plain.read(name))
    assert lines(document_text(out.getvalue(), "a.docx")) == FORM


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<label>Religion</label><span>Hindu</span>", "Religion: Hindu"),
        ("<span>Religion</span><span>Hindu</span>", "Religion Hindu"),
        ("<label>Sex <input value=F></label><label>Years</label><input value=5>", "Sex: F\nYears: 5"),
        (
            "Degree: <select><option>None<option selected>PhD</select><input type=hidden value=x>",
            "Degree: PhD",
        ),
        ("Sex: <input type=radio><label>M</label><input type=radio checked><label>F</label>", "Sex: ☐ M ☒ F"),
        ("<ol start=3><li>A<li>B<ul><li>C</ul></ol>", "3. A\n4. B\n   - C"),
        ("<dl><dt>Race<dd>3</dl><textarea>I sell.</textarea>", "Race: 3\nI sell."),
        (
            "<title>x</title><style>.a{display:none}</style>A<p class=a>x<p hidden>x<p style='color:#fff'>x",
            "A",
        ),
        (
            "<p style='background:navy;color:white'>A<p style='font-size:0'>x<b style='font-size:9pt'>B</b>",
            "A\nB",
        ),
        (
            "<table><tr><td>Sex:<td>F<td>Age:<td>3<tr><td>Race<td>☐ A<td>☒ B</table>",
            "Sex: F\nAge: 3\nRace: ☐ A ☒ B",
        ),
        ("<table><tr><td><p>A<p>B<p>C<td><p>D<p>E</table>", "A\nB\nC\nD\nE"),
        (
            "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>1<td>2|3<td>4<tr><td>5<td>6</table>",
            "| A | B | C |\n| --- | --- | --- |\n| 1 | 2¦3 | 4 |\n|  | 5 | 6 |",
        ),
    ],
)
def test_a_web_page_is_as_it_is_shown(markup, expected):
    assert lines(document_text(markup.encode(), "a.html")) == expected


def test_rtf_gives_its_fields_and_not_what_was_deleted():
    field = (
        r"{\field{\*\fldinst{FORMCHECKBOX}{\*\formfield{\fftype1\ffres%d{\*\ffname a}\ffdefres0}}}{\fldrslt}}"
    )
    link = r'{\field{\*\fldinst{HYPERLINK "https://example.org/zoe"}}{\fldrslt{site}}}'
    source = rf"{{\rtf1\ansi Zo\'eb {field % 25} M {field % 1} F {{\deleted old}}{link}\par}}"
    assert document_text(source.encode(), "a.doc") == "Zoë ☐ M ☒ F site"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_rtf_may_have_letters_that_are_not_escaped(encoding):
    source = r"{\rtf1\ansi\ansicpg1252 Zoë O’Brien, Jos\'e9 \u321é}"
    assert document_text(source.encode(encoding), "a.rtf") == "Zoë O’Brien, José Ł"


def white_in_word(colour, is_behind, in_shape):
    white = '<w:r><w:rPr><w:color w:val="FFFFFF"/></w:rPr><w:t>White</w:t></w:r>'
    fill = f'<a:solidFill><a:srgbClr val="{colour}"/></a:solidFill>' if colour else "<a:noFill/>"
    outline = '<a:ln><a:solidFill><a:srgbClr val="000000"/></a:solidFill></a:ln>'
    shape = (
        f'<w:r><w:drawing><wp:anchor {nsdecls("wp", "a")} behindDoc="{is_behind:d}"><a:spPr>{fill}{outline}'
        f"</a:spPr><w:txbxContent><w:p>{white * in_shape}</w:p></w:txbxContent></wp:anchor></w:drawing></w:r>"
    )
    return in_word(f"<w:r><w:t>Seen</w:t></w:r>{shape}{white * (not in_shape)}"), "a.docx"


def white_in_opendocument(colour, is_behind, in_shape):
    white = '<p style-name="white">White</p>'
    fill = f'fill="solid" fill-color="#{colour}"' if colour else 'fill="none"'
    content = (
        '<d><style name="white"><text-properties color="#FFFFFF"/></style><style name="shape">'
        f'<graphic-properties {fill} run-through="{"background" if is_behind else "foreground"}"/></style>'
        f'<body><p>Seen<custom-shape style-name="shape">{white * in_shape}</custom-shape></p>'
        f"{white * (not in_shape)}</body></d>"
    )
    return zipped("content.xml", content), "a.odt"


def white_in_rtf(colour, is_behind, in_shape):
    white = r"{\cf1 White}"
    fill = rf"{{\sp{{\sn fillColor}}{{\sv {int(colour, 16)}}}}}" if colour else ""
    shape = rf"{{\shp{{\*\shpinst\shpfblwtxt{is_behind:d}{fill}{{\shptxt {white * in_shape}}}}}}}"
    source = rf"{{\rtf1{{\colortbl;\red255\green255\blue255;}}Seen{shape}{white * (not in_shape)}}}"
    return source.encode(), "a.rtf"


@pytest.mark.parametrize("make", [white_in_word, white_in_opendocument, white_in_rtf])
def test_white_text_is_read_only_where_a_coloured_shape_may_lie_behind_it(make):
    for colour, is_behind, in_shape in product(["000080", "FFFFFF", None], [True, False], [True, False]):
        text = document_text(*make(colour, is_behind, in_shape))
        is_visible = colour == "000080" and (is_behind or in_shape)
        assert "Seen" in text and ("White" in text) == is_visible, (colour, is_behind, in_shape)


def test_a_text_box_does_not_take_the_look_of_the_run_that_anchors_it():
    text_box = "<w:pict><w:txbxContent><w:p><w:r><w:t>Seen</w:t></w:r></w:p></w:txbxContent></w:pict>"
    anchor = f'<w:r><w:rPr><w:color w:val="FFFFFF"/><w:sz w:val="2"/></w:rPr><w:t>x</w:t>{text_box}</w:r>'
    assert document_text(in_word(anchor), "a.docx") == "Seen"


def test_shading_in_rtf_shows_only_the_white_text_that_is_on_it():
    source = (
        rb"{\rtf1{\colortbl;\red255\green255\blue255;\red0\green0\blue128;}\cf1\pard\cbpat2 A\par\pard x"
        rb"{\highlight2 B}\par\trowd\clcbpat2\cellx9\intbl C\cell\row\pard x}"
    )
    assert document_text(source, "a.rtf").split() == ["A", "B", "C"]


def test_rtf_gives_a_tick_that_is_a_symbol():
    source = rb'{\rtf1{\field{\*\fldinst SYMBOL 254 \\f "Wingdings" \\s 11}{\fldrslt\f10}}Yes}'
    assert document_text(source, "a.rtf") == "☒ Yes"


def test_two_columns_that_were_drawn_line_by_line_are_read_in_turn():
    left, right = ([f"line {n} on the {side}" for n in range(4)] for side in ("left", "right"))
    content = " ".join(f"({a}) Tj 250 0 Td ({b}) Tj -250 -14 Td" for a, b in zip(left, right, strict=True))
    assert drawn(content).split("\n") == left + right


def test_opendocument_gives_the_values_of_its_controls():
    content = (
        '<d><body><forms><text id="a" current-value="3"/><checkbox id="b" current-state="checked"/></forms>'
        '<p>Race:<control control="a"/></p><p><control control="b"/>Drives</p></body></d>'
    )
    assert document_text(zipped("content.xml", content), "a.odt") == "Race: 3\n☒ Drives"


def with_a_page_sized_picture(text):
    document = docx.Document()
    document.add_paragraph(text)
    document.add_picture(io.BytesIO(picture("PNG")), Inches(7), Inches(9))
    document.save(out := io.BytesIO())
    return out.getvalue()


PARTLY_READ = {
    "a.pdf": (joined(pdf("Read"), picture("PDF")), "page 2, which is a scan"),
    "a.docx": (with_a_page_sized_picture("Read " * 40), "a picture as large as a page"),
    "scan.eml": (bytes(mail("Read", pdf=picture("PDF"))), "the attachment okafor.pdf, which is a scan"),
    "zip.eml": (bytes(mail("Read", zip=zipped("a", "b"))), "the attachment okafor.zip, which is in a format"),
    "a.html": (b"Read<iframe src=cv.pdf></iframe>", "a frame"),
}


@pytest.mark.parametrize("name", PARTLY_READ)
def test_a_part_that_cannot_be_read_is_named(name):
    data, part = PARTLY_READ[name]
    text, (left_out,) = read_content(data, name)
    assert "Read" in text and left_out.startswith(part)
    with pytest.raises(ValueError, match=f"{name} has a part that cannot be read: {part}"):
        document_text(data, name)


REFUSED = {
    "scan.docx": (with_a_page_sized_picture("Application"), "is a scan"),
    "cut.rtf": ((SAVED / "form.rtf").read_bytes()[:5000], "cut short"),
    "cut.odt": ((SAVED / "form.odt").read_bytes()[:5000], "is damaged"),
    "text.doc": (b"Hello", "is not in Word 97 format"),
    "locked.odt": (zipped("META-INF/manifest.xml", "<encryption-data/>"), "is encrypted"),
    "bomb.odt": (zipped("content.xml", bytes(base.MAX_BYTES + 1)), "unzips to more"),
    "many.odt": (zipped("content.xml", "<p/>" * (base.MAX_ELEMENTS + 1)), "elements"),
    "many.html": (b"<p>" * (base.MAX_ELEMENTS + 1), "elements"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(name):
    data, cause = REFUSED[name]
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        read_content(data, name)


def test_an_old_word_file_says_which_program_it_needs(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(ValueError, match="form.doc .* needs LibreOffice"):
        read_document(SAVED / "form.doc")


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")
def test_a_converter_that_hangs_is_stopped(monkeypatch, tmp_path):
    (tmp_path / "soffice").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "soffice").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(old_word, "MAX_SECONDS", 0.2)
    with pytest.raises(ValueError, match="form.doc takes more than the limit"):
        read_document(SAVED / "form.doc")


@needs_office
def test_an_old_word_form_is_read_and_the_picture_that_it_links_to_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        data, port = (SAVED / "linked.doc").read_bytes(), f":{listener.getsockname()[1]:05}/"
        for encoding in ("ascii", "utf-16-le"):
            data = data.replace(":00000/".encode(encoding), port.encode(encoding))
        assert port.encode() in data and lines(document_text(data, "a.doc")) == FORM
        assert select.select([listener], [], [], 0)[0] == []


def test_mail_that_is_marked_latin_1_may_be_windows_1252():
    head = b"MIME-Version: 1.0\nContent-Type: text/plain; charset=iso-8859-1\n\n"
    assert document_text(head + "Zoë O’Brien".encode("cp1252"), "a.eml") == "Zoë O’Brien"


def test_a_workbook_may_be_read_as_one_document():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("Name", "Ana"), ("Sex:", "F"), ("Years", 5)]:
        book.active.append(row)
    book.save(out := io.BytesIO())
    assert document_text(out.getvalue(), "file") == "Name: Ana\nSex: F\nYears: 5"
