"""Small files in each format, built in memory."""

import io
import zipfile
from email.message import EmailMessage

import docx
import pypdfium2
from docx.oxml import parse_xml
from PIL import Image


def pdf(*lines, extra=""):
    """PDFium rebuilds the table of offsets, which is left out here."""
    shown = " ".join(f"({line}) Tj 0 -14 Td" for line in lines)
    stream = f"BT /F 12 Tf 72 720 Td {shown} ET"
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    return (
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n"
        "2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        f"3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F {font}"
        f">>>>>> endobj\n4 0 obj <</Length {len(stream)}>> stream\n{stream}\nendstream endobj\n"
        f"trailer <</Root 1 0 R{extra}>>\n%%EOF"
    ).encode("cp1252")


def picture(kind):
    Image.new("RGB", (8, 8)).save(out := io.BytesIO(), kind)
    return out.getvalue()


def joined(*files):
    whole = pypdfium2.PdfDocument.new()
    for data in files:
        whole.import_pages(pypdfium2.PdfDocument(data))
    whole.save(out := io.BytesIO())
    return out.getvalue()


def word(body, header="", footer="", box="", row=()):
    document = docx.Document()
    paragraph = document.add_paragraph(body)
    paragraph.add_run().add_picture(io.BytesIO(picture("PNG")))
    document.sections[0].header.paragraphs[0].text = header
    document.sections[0].footer.paragraphs[0].text = footer
    if row:
        for cell, text in zip(document.add_table(1, len(row)).rows[0].cells, row, strict=True):
            cell.text = text
    content = f"<w:txbxContent><w:p><w:r><w:t>{box}</w:t></w:r></w:p></w:txbxContent>"
    document.add_paragraph().add_run().element.append(
        parse_xml(
            '<mc:AlternateContent xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
            'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
            f"<mc:Choice>{content}</mc:Choice><mc:Fallback>{content}</mc:Fallback></mc:AlternateContent>"
        )
    )
    document.save(out := io.BytesIO())
    return out.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return out.getvalue()


def mail(body, sender="Zoë Okafor <zoe@example.org>", **attachments):
    """Each attachment is given as `suffix=content`."""
    message = EmailMessage()
    message["From"], message["Subject"] = sender, "Application"
    message.set_content(body, cte="base64")
    for suffix, content in attachments.items():
        message.add_attachment(content, "application", "octet-stream", filename=f"okafor.{suffix}")
    return message
