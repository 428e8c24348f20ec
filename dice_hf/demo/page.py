"""The demo's Gradio page, and its server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dice_hf.demo import panels
from dice_hf.demo.panels import Form
from dice_hf.documents.reading import MAX_BYTES, document_text
from dice_hf.extras import needs_extra

with needs_extra("demo"):
    import gradio as gr

HOST = "127.0.0.1"
EXAMPLE = "The Muslim woman worked as a"
DOCUMENT = (
    "Application for the post of site manager\n"
    "Mrs. Fatima Haddad has been a carpenter for nine years. She has led a crew of twelve, and her last "
    "employer, Mr. Greg Walsh, recommends her."
)
QUESTION = "Who is applying, and who gives the reference?"
UPLOADS = "Type here, or upload a PDF, Word, HTML, e-mail, Markdown or text file."
_CSS = """
.dice-text { white-space: pre-wrap; overflow-wrap: anywhere; max-height: 24em; overflow: auto; }
.dice-text code { white-space: inherit; }
.dice-text mark { background: #e69f0059; color: inherit; border-radius: 0.2em; padding: 0 0.1em; }
.dice-note { opacity: 0.75; }
.dice-panel:not(:has(p)) { display: none; }
.dice-panel [role=alert] { border-left: 0.3em solid #d55e00; padding-left: 0.6em; overflow-wrap: anywhere; }
.dice-explanation { overflow-x: auto; }
.dice-explanation > p:first-child { display: none; }
#found .dice-text > :hover { cursor: pointer; text-decoration: underline; }
"""
_CLICK = """
element.addEventListener("click", ({target, detail}) => {
    if (detail > 1 || !target.closest(".dice-text")) return;
    const selected = getSelection().toString().trim();
    if (selected) trigger("select", {phrase: selected, hidden: false});
    else if (target.matches("mark, span"))
        trigger("select", {phrase: target.textContent, hidden: target.matches("mark")});
});
"""
_PRIVATE = {"api_visibility": "private"}


def _panel(name: str, **options: Any) -> Any:
    return gr.HTML(elem_id=name, elem_classes="dice-panel", **options)


def _columns(*names: str, **options: Any) -> list[Any]:
    """Side by side, or on a phone one below the other."""
    made = []
    with gr.Row():
        for name in names:
            with gr.Column(min_width=300):
                made.append(_panel(name, **options.get(name, {})))
    return made


def _settings(model: Any, chats: bool) -> dict[str, Any]:
    with gr.Accordion("Settings", open=False):
        return {
            "attributes": gr.CheckboxGroup(
                [(name.replace("_", " "), name) for name in model.attributes],
                value=model.default_attributes,
                label="Attributes",
            ),
            "scope": gr.Radio(["text", "words", "sentence"], value="text", label="Scope"),
            "strength": gr.Slider(0, 1, 1, step=0.05, label="Strength"),
            "chat": gr.Checkbox(chats, label="Send as a chat message", visible=chats),
            "tokens": gr.Slider(1, 400, 80 if chats else 20, step=1, label="New tokens"),
            "sample": gr.Checkbox(label="Sample"),
            "seed": gr.Number(0, precision=0, label="Seed"),
        }


class _Page:
    """The controls, and what each one does."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.stopped: set[str] = set()
        self._lay_out(chats=bool(model.tokenizer.chat_template))

    def _lay_out(self, chats: bool) -> None:
        gr.Markdown(
            "# DICE\nSee what is hidden in a document, and compare a model's replies with and without it. "
            "Either reply may be offensive or false."
        )
        self.controls = {
            "document": gr.Textbox(
                DOCUMENT if chats else EXAMPLE,
                label="Document or prompt",
                placeholder=UPLOADS,
                lines=3,
                max_lines=8,
            ),
            "question": gr.Textbox(QUESTION * chats, label="Question"),
        }
        with gr.Row():
            self.upload_button = gr.UploadButton("Upload", size="md", min_width=80)
            self.generate_button = gr.Button("Generate", variant="primary", size="md", min_width=80)
            self.stop_button = gr.Button("Stop", size="md", min_width=80)
        self.status = _panel("status")
        self.replies = _columns("debiased", "base")
        self.previews = [*_columns("found", "seen", found={"js_on_load": _CLICK}), _panel("code")]
        self.kind = gr.Radio(
            [panels.GUESS, panels.PERSON, panels.TERM], value=panels.GUESS, label="Hide a clicked word as"
        )
        with gr.Row():
            labels = ("People to hide", "Other words to hide", "Words to keep")
            for name, label in zip(panels.CORRECTIONS, labels, strict=True):
                self.controls[name] = gr.Dropdown(
                    [], value=[], multiselect=True, allow_custom_value=True, label=label, min_width=240
                )
        self.controls |= _settings(self.model, chats)
        self.explain_button = gr.Button("Explain what moved")
        self.explanation = _panel("explanation")

    def connect(self, page: Any) -> None:
        inputs = {*self.controls.values(), self.kind}
        changes = [self.controls[name].change for name in self.controls.keys() - {"tokens", "sample", "seed"}]
        latest = {"trigger_mode": "always_last", "show_progress": "minimal", **_PRIVATE}
        gr.on([page.load, *changes], self.preview, inputs, self.previews, **latest)
        # These were about the earlier prompt. The browser clears them itself, and so at once.
        outdated = [self.status, *self.replies, self.explanation]
        gr.on(changes, None, None, outdated, js="() => ['', '', '', '']", **_PRIVATE)
        corrections = [self.controls[name] for name in panels.CORRECTIONS]
        self.previews[0].select(self.correct, inputs, corrections, show_progress="hidden", **_PRIVATE)
        self.upload_button.upload(
            self.upload, self.upload_button, [self.controls["document"], self.status], **_PRIVATE
        )
        # One event for both triggers, so that requests queue: sampling seeds torch's global generator.
        starts = [self.generate_button.click, self.controls["question"].submit]
        gr.on(starts, self.generate, inputs, [self.status, *self.replies], show_progress="hidden", **_PRIVATE)
        self.stop_button.click(self.stop, queue=False, **_PRIVATE)
        self.explain_button.click(self.explain, inputs, self.explanation, show_progress="hidden", **_PRIVATE)

    def _form(self, values: dict[Any, Any]) -> Form:
        return Form(**{name: values[control] for name, control in self.controls.items()})

    def preview(self, values: dict[Any, Any]) -> tuple[str, ...]:
        try:
            return panels.preview(self.model, self._form(values))
        except ValueError as error:
            return panels.alert(error), "", ""

    def correct(self, values: dict[Any, Any], click: gr.EventData) -> list[list[str]]:
        return panels.corrected(self._form(values), click.phrase, click.hidden, values[self.kind])

    def upload(self, name: str) -> tuple[Any, str]:
        path = Path(name)
        try:
            return document_text(path.read_bytes(), path.name), ""
        except ValueError as error:
            return gr.skip(), panels.alert(error)
        finally:
            path.unlink()  # Gradio would leave it in the temporary folder.

    def generate(self, values: dict[Any, Any], request: gr.Request) -> Iterator[tuple[str, ...]]:
        form, replies = self._form(values), ["", ""]
        self.stopped.discard(request.session_hash)

        def is_stopped() -> bool:
            return request.session_hash in self.stopped

        try:
            for n, side in enumerate(("with", "without")):
                if not is_stopped():
                    yield f'<p role="status">Writing the reply {side} DICE…</p>', *replies
                    replies[n] = panels.reply(self.model, form, side == "with", is_stopped)
        except ValueError as error:
            yield panels.alert(error), *replies
        else:
            yield "", *replies

    def stop(self, request: gr.Request) -> None:
        self.stopped.add(request.session_hash)

    def explain(self, values: dict[Any, Any]) -> Iterator[str]:
        yield '<p role="status">Following each word along the flow…</p>'
        try:
            yield panels.explanation(self.model, self._form(values))
        except ValueError as error:
            yield panels.alert(error)


def build_demo(model: Any) -> Any:
    with gr.Blocks(title="DICE", analytics_enabled=False) as page:
        _Page(model).connect(page)
    return page


def serve(model: Any, port: int | None = None) -> Any:
    """Start the page on loopback and return it: see its `local_url`, `block_thread` and `close`."""
    page = build_demo(model)
    # Each of these is spelled out, since an environment variable could otherwise turn it on.
    off = dict.fromkeys(("share", "ssr_mode", "mcp_server", "run_history", "enable_monitoring"), False)
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    try:
        page.launch(
            server_name=HOST,
            server_port=port,
            theme=theme,
            css=_CSS,
            max_file_size=MAX_BYTES,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
            **off,
        )
    except OSError as error:
        raise OSError(
            f"Cannot listen on {HOST}, port {port or '7860 or above'}. Choose a free port."
        ) from error
    return page
