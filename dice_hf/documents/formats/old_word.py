"""Reads Word 97-2003 files by converting them with LibreOffice. No Python library keeps their tables."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from dice_hf.documents.formats import word
from dice_hf.documents.formats.base import ENCRYPTED, MAX_SECONDS, OLD_OFFICE_START, FileText, UnreadableFile

_INSTALL_FOLDERS = ("/Applications/LibreOffice.app/Contents/MacOS", r"C:\Program Files\LibreOffice\program")
_PROVIDER = """<node oor:name="{0}" oor:op="replace"><prop oor:name="URLTemplate"><value>{0}</value></prop>
<prop oor:name="ServiceName"><value>com.sun.star.ucb.{1}ContentProvider</value></prop>
<prop oor:name="Arguments"><value/></prop></node>"""
_PROTOCOLS = {"file": "File", "vnd.sun.star.expand": "Expand", "vnd.sun.star.tdoc": "TransientDocuments"}
# LibreOffice fetches a linked picture even when links are blocked, so only local protocols are enabled.
_SETTINGS = f"""<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.ucb.Configuration/ContentProviders/Local/SecondaryKeys">
<node oor:name="Office" oor:op="replace"><node oor:name="ProviderData">
{"".join(_PROVIDER.format(*provider) for provider in _PROTOCOLS.items())}
</node></node></item>
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop>
<prop oor:name="DisableMacrosExecution"><value>true</value></prop>
</item></oor:items>"""


def _run_with_time_limit(command: list[str]) -> None:
    quiet = subprocess.DEVNULL
    with psutil.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            process.wait(MAX_SECONDS)
        except psutil.TimeoutExpired:
            raise UnreadableFile(
                f"takes more than the limit of {MAX_SECONDS} s to read; save it as .docx"
            ) from None
        finally:
            with suppress(psutil.NoSuchProcess):  # A child process does the work, and must be killed too.
                for started in [*process.children(recursive=True), process]:
                    started.kill()


def read(data: bytes) -> FileText:
    if not data.startswith(OLD_OFFICE_START):
        raise ValueError("it does not start like a Word file")
    program = shutil.which("soffice", path=os.pathsep.join([*os.get_exec_path(), *_INSTALL_FOLDERS]))
    if not program:
        raise UnreadableFile(
            "is in Word's old format, which needs LibreOffice; install it, or save the file as .docx"
        )
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "user").mkdir()
        (folder / "user/registrymodifications.xcu").write_text(_SETTINGS, encoding="utf-8")
        (folder / "file.doc").write_bytes(data)
        options = [f"-env:UserInstallation={folder.as_uri()}", "--headless", "--infilter=MS Word 97"]
        _run_with_time_limit(
            [program, *options, "--convert-to", "docx", "--outdir", name, str(folder / "file.doc")]
        )
        if not (folder / "file.docx").exists():
            raise UnreadableFile(f"cannot be opened by LibreOffice Writer: it is damaged, or {ENCRYPTED}")
        return word.read((folder / "file.docx").read_bytes())
