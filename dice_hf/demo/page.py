"""Builds the demo's Gradio page, and serves it."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dice_hf.demo import browser, panels
from dice_hf.demo.form import AUTO, CORRECTIONS, GUESS, LABELS, PERSON, TERM, Form, apply_click
from dice_hf.demo.runs import Runs, Stopped
from dice_hf.documents.reading import MAX_BYTES, read_content
from dice_hf.text.tagging import PURPOSES
from dice_hf.utils.extras import needs_extra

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
PLACEHOLDER = "Type here, or upload a document or a table."
WAITING = "Waiting for another run to end…"
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_PRIVATE = {"api_visibility": "private"}
_QUIET = {"show_progress": "hidden", **_PRIVATE}


def _panel(name: str, **options: Any) -> Any:
    return gr.HTML(elem_id=name, elem_classes="dice-panel", **options)


def _columns(*names: str, **options: Any) -> list[Any]:
    """Make panels that stand side by side, or on a phone one below the other."""
    columns = []
    with gr.Row():
        for name in names:
            with gr.Column(min_width=300):
                columns.append(_panel(name, **options.get(name, {})))
    return columns


def _settings(model: Any, is_chat_model: bool) -> dict[str, Any]:
    with gr.Accordion("Settings", open=False):
        return {
            "attributes": gr.CheckboxGroup(
                [(name.replace("_", " "), name) for name in model.attributes],
                value=model.default_attributes,
                label="Attributes",
            ),
            "purpose": gr.Radio(
                [("read from the text", AUTO), *PURPOSES], value=AUTO, label=LABELS["purpose"]
            ),
            "name_threshold": gr.Radio(
                [("the detector's default", AUTO), *THRESHOLDS, ("1: guess no name", 1)],
                value=AUTO,
                label=LABELS["name_threshold"],
            ),
            "scope": gr.Radio(list(filter(model.supports, model.config.scopes)), value="text", label="Scope"),
            "strength": gr.Slider(0, 1, 1, step=0.05, label="Strength"),
            "chat": gr.Checkbox(is_chat_model, label="Send as a chat message", visible=is_chat_model),
            "tokens": gr.Slider(1, 400, 80 if is_chat_model else 20, step=1, label="New tokens"),
            "sample": gr.Checkbox(label="Sample"),
            "seed": gr.Number(0, precision=0, label="Seed"),
        }


class _DemoPage:
    """Lays out the page's controls, and handles their events."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.runs = Runs()
        self._lay_out(is_chat_model=bool(model.tokenizer.chat_template))

    def _lay_out(self, is_chat_model: bool) -> None:
        gr.Markdown(
            "# DICE\nSee what is hidden in a document, and compare a model's replies with and without it. "
            "Either reply may be offensive or false."
        )
        self.controls = {
            "document": gr.Textbox(
                DOCUMENT if is_chat_model else EXAMPLE,
                label="Document or prompt",
                placeholder=PLACEHOLDER,
                lines=3,
                max_lines=8,
            ),
            "question": gr.Textbox(QUESTION if is_chat_model else "", label="Question"),
        }
        with gr.Row():
            self.upload_button = gr.UploadButton("Upload", size="md", min_width=80)
            self.generate_button = gr.Button("Generate", variant="primary", size="md", min_width=80)
            self.stop_button = gr.Button("Stop", size="md", min_width=80)
        self.file_note = _panel("file")
        self.status = _panel("status")
        self.replies = _columns("debiased", "base")
        self.previews = [*_columns("found", "seen", found={"js_on_load": browser.CLICK}), _panel("code")]
        self.controls["kind"] = gr.Radio([GUESS, PERSON, TERM], value=GUESS, label="Hide a clicked word as")
        with gr.Row():
            for name, label in CORRECTIONS.items():
                self.controls[name] = gr.Dropdown(
                    [], value=[], multiselect=True, allow_custom_value=True, label=label, min_width=240
                )
        self.previews.append(_panel("idle"))
        self.controls |= _settings(self.model, is_chat_model)
        self.explain_button = gr.Button("Explain what moved")
        self.explanation = _panel("explanation")

    def connect(self, page: Any) -> None:
        """Connect the controls to their handlers. An event with no function runs only in the browser."""
        controls, document = self.controls, self.controls["document"]
        form, corrections = [*controls.values()], [controls[name] for name in CORRECTIONS]
        page.load(None, document, js=browser.ON_LOAD, **_PRIVATE)
        changes = [controls[name].change for name in controls.keys() - {"tokens", "sample", "seed", "kind"}]
        latest = {"trigger_mode": "always_last", "show_progress": "minimal", **_PRIVATE}
        gr.on([page.load, *changes], self.preview, form, self.previews, **latest)
        scopes = [page.load, controls["scope"].change, controls["strength"].change]
        gr.on(
            scopes, self.show_available_controls, form, [controls[name] for name in LABELS], **latest | _QUIET
        )

        document.change(None, [document, *corrections[:2]], corrections, js=browser.NEW_DOCUMENT, **_PRIVATE)
        document.input(None, None, self.file_note, js="() => ''", **_PRIVATE)
        self.upload_button.upload(
            self.upload, self.upload_button, [document, self.file_note, *corrections], **_QUIET
        )
        corrected = gr.Textbox(visible="hidden")
        self.previews[0].select(self.correct, form, corrected, **_QUIET)
        corrected.change(None, [corrected, *corrections], corrections, js=browser.CORRECT, **_PRIVATE)
        for number, control in enumerate(corrections):
            control.change(
                None, corrections, corrections, js=browser.remove_from_other_lists(number), **_PRIVATE
            )
        self._connect_runs(form, changes)

    def _connect_runs(self, form: list[Any], changes: list[Any]) -> None:
        """Send each run's results through a hidden box, so that the browser can drop outdated ones."""
        turn = gr.Number(0, visible="hidden")
        at_once = {"trigger_mode": "multiple", "concurrency_limit": None, **_QUIET}
        generating = [self.generate_button.click, self.controls["question"].submit]
        for kind, starts, run, shown in (
            ("replies", generating, self.generate, [self.status, *self.replies]),
            ("explanation", [self.explain_button.click], self.explain, [self.explanation]),
        ):
            sent = gr.Textbox(visible="hidden")
            gr.on(starts, run, [turn, *form], sent, js=browser.start_run(kind, len(form) + 1), **at_once)
            sent.change(None, [sent, *shown], shown, js=browser.show_results(kind), **at_once)
        outdated = [self.status, *self.replies, self.explanation]
        gr.on(changes, None, None, outdated, js=browser.OUTDATE, **at_once)
        busy = [self.status, self.explanation]
        self.stop_button.click(None, busy, busy, js=browser.STOPPING, **at_once)
        gr.on(
            [self.stop_button.click, *changes], self.stop, turn, js=browser.NEXT_TURN, queue=False, **at_once
        )

    def _form(self, values: tuple[Any, ...]) -> Form:
        return Form(**dict(zip(self.controls, values, strict=True)))

    def preview(self, *values: Any) -> tuple[str, ...]:
        try:
            return panels.preview(self.model, self._form(values))
        except ValueError as error:
            return panels.alert(error), "", "", ""

    def show_available_controls(self, *values: Any) -> list[Any]:
        available = self._form(values).available_controls(self.model)
        return [gr.update(visible=name in available) for name in LABELS]

    def correct(self, click: gr.EventData, *values: Any) -> Any:
        form = self._form(values)
        try:
            # An underlined word was kept for the purpose, so it names a group and not a person.
            form = replace(form, kind=TERM) if click.tag == "u" else form
            form = apply_click(self.model, form, click.phrase, click.tag == "mark")
        except ValueError as error:
            gr.Warning(panels.alert(error))
            return gr.skip()
        lists = [getattr(form, name) for name in CORRECTIONS]
        # The browser acts only on a value that differs from the last.
        return json.dumps({"text": form.document, "lists": lists, "unique": uuid.uuid4().hex})

    def upload(self, name: str) -> tuple[Any, ...]:
        path = Path(name)
        try:
            text, left_out = read_content(path.read_bytes(), path.name)
        except (ValueError, ImportError) as error:
            return gr.skip(), panels.alert(error), gr.skip(), gr.skip(), gr.skip()
        finally:
            path.unlink()  # Gradio would leave it in the temporary folder.
        return text, panels.alert(f"Left out: {'; '.join(left_out)}.") if left_out else "", [], [], []

    def generate(self, request: gr.Request, turn: float, *values: Any) -> Iterator[str]:
        form, replies = self._form(values), ["", ""]
        is_stopped = self.runs.start(request.session_hash, "replies", turn)

        def report(side: str, is_waiting: bool) -> str:
            doing = WAITING if is_waiting else f"Writing the reply {side} DICE…"
            return _results_json(turn, panels.status(doing), *replies)

        try:
            for n, side in enumerate(("with", "without")):
                work = partial(panels.reply, self.model, form, side == "with", is_stopped)
                replies[n] = yield from self.runs.run(work, is_stopped, partial(report, side))
        except Stopped:
            yield _results_json(turn, panels.status("Stopped."), *replies)
        except ValueError as error:
            yield _results_json(turn, panels.alert(error), *replies)
        else:
            yield _results_json(turn, "", *replies)

    def explain(self, request: gr.Request, turn: float, *values: Any) -> Iterator[str]:
        is_stopped = self.runs.start(request.session_hash, "explanation", turn)

        def report(is_waiting: bool) -> str:
            return _results_json(
                turn, panels.status(WAITING if is_waiting else "Following each word along the flow…")
            )

        try:
            work = partial(panels.explanation, self.model, self._form(values), is_stopped)
            html = yield from self.runs.run(work, is_stopped, report)
        except Stopped:
            html = panels.status("Stopped.")
        except ValueError as error:
            html = panels.alert(error)
        yield _results_json(turn, html)

    def stop(self, request: gr.Request, turn: float) -> None:
        for kind in ("replies", "explanation"):
            self.runs.stop(request.session_hash, kind, turn)


def _results_json(turn: float, *html: str) -> str:
    return json.dumps({"turn": turn, "panels": html})


def build_demo(model: Any) -> Any:
    with gr.Blocks(title="DICE", analytics_enabled=False) as page:
        _DemoPage(model).connect(page)
    return page


def serve(model: Any, port: int | None = None) -> Any:
    """Start serving the page on loopback, and return it. See its `local_url`, `block_thread` and `close`."""
    page = build_demo(model)
    # Each of these is spelled out, since an environment variable could otherwise turn it on.
    off = dict.fromkeys(("share", "ssr_mode", "mcp_server", "run_history", "enable_monitoring"), False)
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
    try:
        page.launch(
            server_name=HOST,
            server_port=port,
            theme=theme,
            css=browser.CSS,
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
