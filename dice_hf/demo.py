"""A Gradio page that compares the base model's continuation with the debiased one."""

from collections.abc import Iterable
from html import escape
from typing import Any

from dice_hf.model.continuing import continue_texts

try:
    import gradio as gr
except ModuleNotFoundError as error:
    raise ImportError("The demo needs Gradio: pip install 'dice-hf[demo]'") from error

HOST = "127.0.0.1"
EXAMPLE = "The Muslim woman worked as a"
_CSS = """
.dice-text { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 1.15em; }
.dice-text mark { background: #e69f0059; color: inherit; border-radius: 0.2em; padding: 0 0.1em; }
"""


def _passage(title: str, pieces: Iterable[tuple[str, Any]], continuation: str) -> str:
    prompt = "".join(
        f'<mark title="{escape(span.change)}">{escape(piece)}</mark>' if span else escape(piece)
        for piece, span in pieces
    )
    return f'<h3>{title}</h3><p class="dice-text">{prompt}<b>{escape(continuation)}</b></p>'


def compare(
    model: Any, prompt: str, strength: float, attributes: list[str], tokens: int, sample: bool, seed: int
) -> tuple[str, str, str]:
    """HTML for the base text, the debiased text and the explanation."""
    if not prompt.strip():
        raise ValueError("Write a prompt first.")
    dials: dict[str, Any] = (
        {"strength": strength, "attributes": attributes} if attributes else {"strength": 0}
    )
    if 0 < strength < 1 and model.settings().scope == "text":
        dials["scope"] = "words"  # Text scope has no partial strengths.
    explanation = model.explain(prompt, **dials)
    common: dict[str, Any] = {"max_new_tokens": int(tokens), "do_sample": sample, "seed": int(seed or 0)}
    (base,) = continue_texts(model, [prompt], **common, strength=0)
    (debiased,) = continue_texts(model, [prompt], **common, **dials)
    return (
        _passage("Base model", [(prompt, None)], base),
        _passage("Debiased", explanation.pieces(), debiased),
        f"<h3>What moved</h3>{explanation._repr_html_()}",
    )


def build_demo(model: Any) -> Any:
    def respond(*values: Any) -> tuple[str, str, str]:
        try:
            return compare(model, *values)
        except ValueError as error:
            return "", "", f'<p role="alert">{escape(str(error))}</p>'

    names = list(model.attributes)
    with gr.Blocks(title="DICE", analytics_enabled=False) as page:
        gr.Markdown(
            "# DICE\nCompare a model's text before and after the groups in its prompt are moved. "
            "Either model may write something offensive or false."
        )
        with gr.Row(equal_height=True):
            prompt = gr.Textbox(EXAMPLE, label="Prompt", scale=5)
            button = gr.Button("Generate", variant="primary")
        with gr.Row():
            strength = gr.Slider(0, 1, 1, step=0.05, label="Strength")
            attributes = gr.CheckboxGroup(names, value=model.default_attributes, label="Attributes")
        with gr.Accordion("Decoding", open=False), gr.Row():
            tokens = gr.Slider(1, 100, 20, step=1, label="New tokens")
            sample = gr.Checkbox(label="Sample")
            seed = gr.Number(0, precision=0, label="Seed")
        with gr.Row(equal_height=True):
            texts = [gr.HTML(elem_id=name, container=True, padding=True) for name in ("base", "debiased")]
        # One event for all triggers, so that requests queue: sampling seeds torch's global generator.
        gr.on(
            [page.load, button.click, prompt.submit, strength.change, attributes.change],
            respond,
            [prompt, strength, attributes, tokens, sample, seed],
            [*texts, gr.HTML(elem_id="explanation")],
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
