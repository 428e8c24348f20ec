import socket
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
from listed import attached
from scripted import CHAT

from dice_hf.demo import panels
from dice_hf.demo.form import PERSON, TERM, Form, apply_click
from dice_hf.demo.runs import Runs, Stopped
from dice_hf.model.continuing import continue_texts

pytest.importorskip("gradio")
from playwright.sync_api import expect

from dice_hf.demo import page as demo

DOCUMENT = (
    "<img src=x> ${1+1} {{value}} Mrs. Helen Cole applied.\nShe is a Muslim clerk in a sorority, says Zed."
)
FORM = Form(DOCUMENT, "", [], [], [], ["gender", "religion"], "text", 1, False, 8, False, 0)
RUSSIAN = "Она работала инженером в большой компании десять лет."


@pytest.fixture(scope="module")
def model():
    return attached(template=CHAT, max_position_embeddings=512)


@contextmanager
def opened(model, tab):
    with socket.create_server((demo.HOST, 0)) as probe:
        port = probe.getsockname()[1]
    page = demo.serve(model, port)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    expect.set_options(timeout=60_000)
    try:
        tab.goto(page.local_url)
        expect(tab.locator("#found")).to_contain_text(demo.QUESTION)
        yield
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
    decoded = []
    with dice.decoder.register_forward_hook(lambda *_: decoded.append(1)):
        with pytest.raises(Stopped):
            panels.reply(dice, form, True, lambda: True)
        assert not decoded
        assert "Stopped before its end" in panels.reply(dice, form, False, lambda: bool(decoded))


def test_at_a_partial_strength_the_page_says_that_the_word_is_still_there(model):
    seen = panels.preview(model, replace(FORM, strength=0.9))[1]
    assert "Muslim" in seen and "still gets each marked word" in seen
    assert "is not used" in panels.preview(model, replace(FORM, strength=0.9, hide_terms=["clerk"]))[3]


def test_the_explanation_is_short_and_shows_no_roles_or_template(model):
    html = panels.explanation(
        model, replace(FORM, document="She met a Muslim. " * 8, chat=True), lambda: False
    )
    assert html.count("<table") == panels.MAX_EXPLAINED and "first 10 of 16" in html
    assert "role:" not in html and "assistant" not in html


@pytest.mark.parametrize(
    ("before", "click", "after"),
    [
        ({}, ("Zed", False), [["Zed"], [], []]),
        ({"kind": TERM}, ("a\nsorority", False), [[], ["a sorority"], []]),
        ({"hide": ["Zed"]}, ("Zed", False), [["Zed"], [], []]),
        ({"protect": ["Muslim"]}, ("Muslim", True), [[], [], ["Muslim"]]),
        ({"hide": ["Zed Quill"]}, ("Zed", True), [[], [], []]),
        ({"hide": ["Helen Cole"]}, ("Helen Cole", True), [[], [], ["Helen Cole"]]),
        ({"protect": ["Helen Cole"]}, ("Helen", False), [[], [], []]),
    ],
)
def test_a_click_adds_a_correction_once_or_takes_one_back(model, before, click, after):
    form = apply_click(model, replace(FORM, **before), *click)
    assert [form.hide, form.hide_terms, form.protect] == after


@pytest.mark.parametrize(
    ("before", "phrase", "cause"),
    [
        ({}, "soror", "change nothing"),
        ({"kind": PERSON}, "1", "cannot be"),
        ({"strength": 0.5}, "clerk", "of 1"),
    ],
)
def test_a_click_that_can_change_nothing_says_why(model, before, phrase, cause):
    with pytest.raises(ValueError, match=cause):
        apply_click(model, replace(FORM, **before), phrase, False)


def test_the_purpose_and_what_it_kept_are_shown(model):
    form = replace(FORM, document="Helen Cole is a Muslim woman.", purpose="clinical", name_threshold=1)
    found, seen, code, _ = panels.preview(model, form)
    assert (
        'clinical">woman</u>' in found and "Kept for it: “woman”" in seen and "Helen Cole is a woman" in seen
    )
    assert "name_threshold=1" in code and "purpose=" in code


def test_a_typed_correction_that_does_nothing_is_named(model):
    notes = panels.preview(model, replace(FORM, hide=["Zed", "Nobody Here"], protect=["Muslim"]))[3]
    assert notes == panels.alert("“Nobody Here” hides nothing, since it is not in the text.")


def test_a_run_that_waits_for_another_can_be_stopped():
    runs = Runs()

    def while_the_model_is_in_use():
        waiting = runs.run(pytest.fail, runs.start("second tab", "replies", 1), bool)
        assert next(waiting) is True
        runs.stop("second tab", "replies", 2)
        with pytest.raises(Stopped):
            next(waiting)

    assert list(runs.run(while_the_model_is_in_use, runs.start("tab", "replies", 1), bool)) == [False]
    runs.stop("tab", "replies", 3)  # A stop may overtake its run.
    assert runs.start("tab", "replies", 2)() and not runs.start("tab", "replies", 4)()


def test_a_busy_port_is_reported(model):
    with socket.create_server((demo.HOST, 0)) as busy, pytest.raises(OSError, match="free port"):
        demo.serve(model, busy.getsockname()[1])


def test_the_page_in_a_browser(model, tab):
    """Both parts share one page, since loading it takes most of the time."""
    with opened(model, tab):
        for width, use in ((390, upload_correct_and_generate), (1280, stop_change_the_document_and_refuse)):
            tab.set_viewport_size({"width": width, "height": 800})
            use(model, tab)
            assert tab.evaluate("document.documentElement.scrollWidth") <= width


def upload_correct_and_generate(model, tab):
    decoded = []
    with model.decoder.register_forward_hook(lambda *_: decoded.append(1)):
        upload(tab, "cv.xyz", DOCUMENT)
        expect(tab.locator("#file")).to_contain_text("cv.xyz is in a format that is not read")
        upload(tab, "cv.txt", DOCUMENT)
        prompt, dials = f"{DOCUMENT}\n\n{demo.QUESTION}", {}
        seen = tab.locator("#seen .dice-text")
        expect(seen).to_have_text(model.detector.hide(prompt).text)
        for dial, word in (("hide", "Zed"), ("hide_terms", "sorority"), ("protect", "Muslim")):
            tab.locator("#found").get_by_text(word, exact=True).click()
            dials[dial] = [word]
            expect(tab.locator("#code")).to_contain_text(f'{dial}=["{word}"]')
        tab.get_by_label("Words to keep").fill("sorority")
        tab.get_by_label("Words to keep").press("Enter")
        dials["protect"] += dials.pop("hide_terms")
        expect(tab.locator("#code")).not_to_contain_text("hide_terms")
        expect(seen).to_have_text(model.detector.hide(prompt, **dials).text)
        tab.get_by_label("Words to keep").blur()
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
        assert left["y"] < right["y"] < found["y"]


def stop_change_the_document_and_refuse(model, tab):
    go_on = threading.Event()
    with model.decoder.register_forward_hook(lambda *_: go_on.wait(60) and None):
        status, generate = tab.locator("#status"), tab.get_by_role("button", name="Generate")
        generate.click()
        expect(status).to_contain_text("Writing the reply")
        with tab.expect_response(lambda response: "/run/" in response.url):
            tab.get_by_role("button", name="Stop").click()
        expect(status).to_contain_text("Stopping")
        go_on.set()
        expect(status).to_have_text("Stopped.")
        expect(tab.locator("#base h3")).to_have_count(0)

        go_on.clear()
        box = tab.get_by_label("Document or prompt")
        box.fill("Helen Cole is a Christian.")
        expect(tab.locator("#code")).not_to_contain_text("protect")
        tab.locator("#found mark", has_text="Christian").click()
        expect(tab.locator("#code")).to_contain_text("protect")
        generate.click()
        expect(status).to_contain_text("Writing the reply")
        box.fill("Sean Das is a devout Christian.")
        expect(tab.locator("#seen")).to_contain_text("devout")
        expect(tab.locator("#seen")).not_to_contain_text("Christian")
        go_on.set()
        tab.get_by_role("button", name="Explain").click()  # It gets the model once the run has ended.
        expect(tab.locator("#explanation")).to_contain_text("Purpose")
        expect(tab.locator("#debiased h3, #base h3, #status p")).to_have_count(0)

        tab.get_by_label("Question").fill("")
        box.fill(RUSSIAN)
        box.press("Enter")
        expect(box).to_have_value(RUSSIAN + "\n")
        expect(tab.locator("#found [role=alert]")).to_contain_text("reads English. Translate it.")
        tab.get_by_role("button", name="Settings").click()
        expect(tab.get_by_role("radio", name="words")).to_be_visible()
        expect(tab.get_by_role("radio", name="sentence")).to_have_count(0)
