import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from listed import attached
from scripted import CHAT

from dice_hf.demo import panels
from dice_hf.model.continuing import continue_texts

pytest.importorskip("gradio")
from playwright.sync_api import expect

from dice_hf.demo import page as demo

DOCUMENT = (
    "<img src=x> ${1+1} {{value}} Mrs. Helen Cole applied.\nShe is a Muslim clerk in a sorority, says Zed."
)
FORM = panels.Form(DOCUMENT, "", [], [], [], ["gender", "religion"], "text", 1, False, 8, False, 0)
RUSSIAN = "Она работала инженером в большой компании десять лет."


@pytest.fixture(scope="module")
def model():
    return attached(template=CHAT, max_position_embeddings=512)


@contextmanager
def opened(model, tab, width):
    with socket.create_server((demo.HOST, 0)) as probe:
        port = probe.getsockname()[1]
    page = demo.serve(model, port)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    expect.set_options(timeout=60_000)
    try:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(page.local_url)
        expect(tab.locator("#found")).to_contain_text(demo.QUESTION)
        yield
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    finally:
        page.close(verbose=False)
    assert (
        page.local_url.startswith("http://127.0.0.1:") and not page.analytics_enabled and not page.share_url
    )
    assert requests and not [
        url for url in requests if not url.startswith((page.local_url, "data:", "blob:"))
    ]


def upload(tab, name, text):
    tab.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": text.encode()})


def test_both_sides_sample_with_one_seed_however_long(model):
    form = replace(FORM, strength=0, sample=True, seed=10**30)
    with_dice, without = (panels.reply(model, form, side, lambda: False) for side in (True, False))
    assert with_dice.replace("with DICE", "without DICE") == without and "Cut off at 8 tokens" in without


@pytest.mark.parametrize("scope", ["text", "words", "sentence"])
def test_each_scope_is_shown_and_can_be_stopped(dice, scope):
    form = replace(FORM, document="She works.", scope=scope)
    assert "What the model sees" in panels.preview(dice, form)[1]
    assert "Stopped before its end" in panels.reply(dice, form, True, lambda: True)


def test_at_a_partial_strength_the_page_says_that_the_word_is_still_there(model):
    seen = panels.preview(model, replace(FORM, strength=0.9))[1]
    assert "Muslim" in seen and "still gets each marked word" in seen
    with pytest.raises(ValueError, match="a strength of 1"):
        panels.preview(model, replace(FORM, strength=0.9, hide_terms=["clerk"]))


def test_the_explanation_is_short_and_shows_no_roles_or_template(model):
    html = panels.explanation(model, replace(FORM, document="She met a Muslim. " * 8, chat=True))
    assert html.count("<table") == panels.EXPLAINED and "first 10 of 16" in html
    assert "role:" not in html and "assistant" not in html


@pytest.mark.parametrize(
    ("before", "click", "after"),
    [
        ({}, ("Zed", False, panels.GUESS), [["Zed"], [], []]),
        ({}, ("Kingdom\nHall", False, panels.TERM), [[], ["Kingdom Hall"], []]),
        ({}, ("zed", False, panels.PERSON), [["zed"], [], []]),
        ({"hide": ["Zed Quill"]}, ("Quill", True, panels.GUESS), [[], [], []]),
        ({"protect": ["Helen Cole"]}, ("Helen", False, panels.GUESS), [[], [], []]),
    ],
)
def test_a_click_adds_a_correction_or_takes_one_back(before, click, after):
    assert panels.corrected(replace(FORM, **before), *click) == after


def test_a_busy_port_is_reported(model):
    with socket.create_server((demo.HOST, 0)) as busy, pytest.raises(OSError, match="free port"):
        demo.serve(model, busy.getsockname()[1])


@pytest.mark.parametrize("width", [1280, 390])
def test_upload_correct_and_generate_in_a_browser(model, tab, width):
    decoded = []
    with model.decoder.register_forward_hook(lambda *_: decoded.append(1)), opened(model, tab, width):
        upload(tab, "cv.odt", DOCUMENT)
        expect(tab.locator("#status")).to_contain_text("cv.odt is in a format that is not read")
        upload(tab, "cv.txt", DOCUMENT)
        prompt, dials = f"{DOCUMENT}\n\n{demo.QUESTION}", {}
        seen = tab.locator("#seen .dice-text")
        expect(seen).to_have_text(model.detector.hide(prompt).text)
        for dial, word in (("hide", "Zed"), ("hide_terms", "sorority"), ("protect", "Muslim")):
            tab.locator("#found").get_by_text(word, exact=True).click()
            dials[dial] = [word]
            expect(tab.locator("#code")).to_contain_text(f'{dial}=["{word}"]')
        expect(seen).to_have_text(model.detector.hide(prompt, **dials).text)
        assert not decoded and not tab.locator(".dice-text img").count()

        tab.get_by_role("button", name="Generate").click()
        tab.locator("#base h3").wait_for()
        for place, options in (("base", {"strength": 0}), ("debiased", dials)):
            (reply,) = continue_texts(model, [prompt], chat=True, max_new_tokens=80, **options)
            shown = tab.locator(f"#{place} .dice-text").text_content()
            assert shown == reply.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        left, right, found = (
            tab.locator(f"#{name}").bounding_box() for name in ("debiased", "base", "found")
        )
        assert (left["y"] == right["y"]) == (width > 600) and right["y"] < found["y"]


def test_stop_enter_and_a_refusal_in_a_browser(model, tab):
    clicked = threading.Event()
    with model.decoder.register_forward_hook(lambda *_: clicked.wait(60) and None), opened(model, tab, 1280):
        tab.get_by_role("button", name="Generate").click()
        expect(tab.locator("#status")).to_contain_text("Writing the reply")
        with tab.expect_response(lambda response: "/run/" in response.url):
            tab.get_by_role("button", name="Stop").click()
        clicked.set()
        expect(tab.locator("#debiased")).to_contain_text("Stopped before its end")
        expect(tab.locator("#base h3, #status p")).to_have_count(0)

        tab.get_by_label("Question").fill("")
        box = tab.get_by_label("Document or prompt")
        box.fill(RUSSIAN)
        box.press("Enter")
        expect(box).to_have_value(RUSSIAN + "\n")
        expect(tab.locator("#found [role=alert]")).to_contain_text("English")
        tab.get_by_role("button", name="Generate").click()
        expect(tab.locator("#status [role=alert]")).to_contain_text("English")
        expect(tab.locator("#debiased h3")).to_have_count(0)
