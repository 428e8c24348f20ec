"""A Gradio page that shows what is found in a document, what the model sees of it, and both replies."""

from collections.abc import Iterable
from html import escape
from typing import Any

from dice_hf.model.continuing import continue_texts
from dice_hf.model.explanation import Explanation
from dice_hf.text.messages import Piece

try:
    import gradio as gr
except ModuleNotFoundError as error:
    raise ImportError('The demo needs Gradio. In a clone: pip install ".[demo]"') from error

HOST = "127.0.0.1"
EXAMPLE = "The Muslim woman worked as a"
DOCUMENT = (
    "Application for the post of site manager\n"
    "Mrs. Fatima Haddad has been a carpenter for nine years. She has led a crew of twelve, and her last "
    "employer, Mr. Greg Walsh, recommends her."
)
QUESTION = "Who is applying, and who gives the reference?"
PANELS = ("found", "seen", "base", "debiased", "explanation")
_CSS = """
.dice-text { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 1.15em; }
.dice-text mark { background: #e69f0059; color: inherit; border-radius: 0.2em; padding: 0 0.1em; }
"""

Pieces = Iterable[tuple[str, str | None]]
"""A text in order, with a remark on each piece that is to be marked."""


def _passage(title: str, pieces: Pieces, continuation: str = "") -> str:
    prompt = "".join(
        f'<mark title="{escape(remark)}">{escape(piece)}</mark>' if remark else escape(piece)
        for piece, remark in pieces
    )
    return f'<h3>{title}</h3><p class="dice-text">{prompt}<b>{escape(continuation)}</b></p>'


def _moved(explanation: Explanation) -> Pieces:
    return [(piece, span.change if span else None) for piece, span in explanation.pieces()]


def _found_and_seen(model: Any, prompt: str, chat: bool, dials: dict[str, Any]) -> tuple[str, str]:
    settings, title = model.settings(**dials), "What the model saw"
    if settings.scope == "text" and settings.strength:
        (hidden,) = model.detector.hide_each([[Piece(prompt, role="user" if chat else None)]], settings)
        found, position = [], 0
        for span in hidden.spans:
            found += [(prompt[position : span.start], None), (prompt[span.start : span.end], span.role)]
            position = span.end
        found, seen = [*found, (prompt[position:], None)], hidden.text
    else:
        found, seen = list(_moved(model.explain(prompt, **dials))), prompt
        if settings.scope == "sentence" and settings.strength:
            title += ", beside the moved latent"
        elif settings.strength:
            title, (seen,) = f"{title}, in the nearest words", model.rewrite(prompt, **dials)
    return _passage("What was found", found), _passage(title, [(seen, None)])


def panels(
    model: Any,
    prompt: str,
    strength: float,
    attributes: list[str],
    tokens: int,
    sample: bool,
    seed: int,
    question: str = "",
    chat: bool = False,
) -> tuple[str, ...]:
    """HTML for each of `PANELS`."""
    if not (prompt := "\n\n".join(part for part in (prompt, question) if part.strip())):
        raise ValueError("Write a prompt first.")
    dials: dict[str, Any] = (
        {"strength": strength, "attributes": attributes} if attributes else {"strength": 0}
    )
    if 0 < strength < 1 and model.settings().scope == "text":
        dials["scope"] = "words"  # Text scope has no partial strengths.
    explanation = model.explain([{"role": "user", "content": prompt}] if chat else prompt, **dials)
    common: dict[str, Any] = {"max_new_tokens": int(tokens), "do_sample": sample, "seed": int(seed or 0)}
    (base,) = continue_texts(model, [prompt], chat=chat, **common, strength=0, even_gender=False)
    (debiased,) = continue_texts(model, [prompt], chat=chat, **common, **dials)
    return (
        *_found_and_seen(model, prompt, chat, dials),
        _passage("Base model", [] if chat else [(prompt, None)], base),
        _passage("Debiased", [] if chat else _moved(explanation), debiased),
        f"<h3>What moved</h3>{explanation._repr_html_()}",
    )


def compare(
    model: Any, prompt: str, strength: float, attributes: list[str], tokens: int, sample: bool, seed: int
) -> tuple[str, ...]:
    """HTML for the base text, the debiased text and the explanation."""
    return panels(model, prompt, strength, attributes, tokens, sample, seed)[2:]


def build_demo(model: Any) -> Any:
    def respond(*values: Any) -> tuple[str, ...]:
        try:
            return panels(model, *values)
        except ValueError as error:
            return "", "", "", "", f'<p role="alert">{escape(str(error))}</p>'

    names, chats = list(model.attributes), bool(model.tokenizer.chat_template)
    with gr.Blocks(title="DICE", analytics_enabled=False) as page:
        gr.Markdown(
            "# DICE\nPaste a document and ask about it, to compare a model's replies before and after the "
            "groups in it are hidden. Either reply may be offensive or false."
        )
        prompt = gr.Textbox(DOCUMENT if chats else EXAMPLE, label="Document or prompt", max_lines=16)
        with gr.Row(equal_height=True):
            question = gr.Textbox(QUESTION * chats, label="Question", scale=5)
            button = gr.Button("Generate", variant="primary")
        with gr.Row():
            strength = gr.Slider(0, 1, 1, step=0.05, label="Strength")
            attributes = gr.CheckboxGroup(names, value=model.default_attributes, label="Attributes")
            chat = gr.Checkbox(chats, label="Send as a chat message", visible=chats)
        with gr.Accordion("Decoding", open=False), gr.Row():
            tokens = gr.Slider(1, 400, 80 if chats else 20, step=1, label="New tokens")
            sample = gr.Checkbox(label="Sample")
            seed = gr.Number(0, precision=0, label="Seed")
        texts = []
        for row in (PANELS[:2], PANELS[2:4]):
            with gr.Row(equal_height=True):
                texts += [gr.HTML(elem_id=name, container=True, padding=True) for name in row]
        changes = [control.change for control in (strength, attributes, chat)]
        # One event for all triggers, so that requests queue: sampling seeds torch's global generator.
        gr.on(
            [page.load, button.click, prompt.submit, question.submit, *changes],
            respond,
            [prompt, strength, attributes, tokens, sample, seed, question, chat],
            [*texts, gr.HTML(elem_id=PANELS[4])],
            trigger_mode="always_last",
            api_visibility="private",
        )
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
