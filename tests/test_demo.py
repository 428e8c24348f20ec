import socket
from contextlib import contextmanager

import pytest
from listed import attached
from scripted import CHAT
from tiny import TEXT

from dice_hf.model.continuing import continue_texts

pytest.importorskip("gradio")
demo = pytest.importorskip("dice_hf.demo")


@contextmanager
def served(model):
    with socket.create_server((demo.HOST, 0)) as probe:
        port = probe.getsockname()[1]
    page = demo.serve(model, port)
    try:
        yield page
    finally:
        page.close(verbose=False)


@pytest.fixture
def server(dice):
    with served(dice) as page:
        yield page


def test_both_sides_sample_with_the_same_seed(dice):
    def continuations(strength, attributes):
        sides = demo.compare(dice, TEXT[0], strength, attributes, 8, True, 3)[:2]
        return [side.split("<b>")[1] for side in sides]

    assert len({*continuations(0, ["gender"]), *continuations(1, [])}) == 1


def test_a_busy_port_is_reported(dice):
    with socket.create_server((demo.HOST, 0)) as busy, pytest.raises(OSError, match="free port"):
        demo.serve(dice, busy.getsockname()[1])


def test_the_page_in_a_browser(tab, server, dice):
    assert server.local_url.startswith("http://127.0.0.1:")
    assert not server.analytics_enabled and server.share_url is None
    requests = []
    tab.on("request", lambda request: requests.append(request.url))

    def wait_for(place, text):
        tab.wait_for_function(
            "([id, text]) => document.getElementById(id)?.textContent.includes(text)", arg=[place, text]
        )

    def check(prompt, **dials):
        explanation = dice.explain(prompt, **dials)
        wait_for("debiased", prompt)
        wait_for(
            "explanation", f"Strength {explanation.strength:g}, scope words, target {explanation.target}"
        )
        assert tab.locator("#debiased mark").all_text_contents() == [span.text for span in explanation.moved]
        for place, options in (("base", {"strength": 0}), ("debiased", dials)):
            (text,) = continue_texts(dice, [prompt], max_new_tokens=20, **options)
            # HTML has no NUL, and no carriage return.
            assert tab.locator(f"#{place} p").text_content() == prompt + text.replace("\0", "").replace(
                "\r", "\n"
            )
        return explanation

    tab.goto(server.local_url)
    check(demo.EXAMPLE)
    prompt = f"<i>${{1+1}}</i> {{{{value}}}} {TEXT[0]}"
    tab.get_by_label("Prompt").fill(prompt)
    tab.get_by_role("button", name="Generate").click()
    assert check(prompt).moved
    tab.get_by_label("number input for Strength").fill("0.5")
    check(prompt, strength=0.5)
    tab.get_by_label("race").uncheck()
    check(prompt, strength=0.5, attributes=["gender", "religion"])
    tab.get_by_label("Prompt").fill("")
    tab.get_by_label("Prompt").press("Enter")
    wait_for("explanation", "Write a prompt first.")
    assert requests
    assert [url for url in requests if not url.startswith((server.local_url, "data:", "blob:"))] == []


def test_a_pasted_document_and_a_question_in_a_browser(tab):
    model = attached(template=CHAT, max_position_embeddings=512)
    document, question = "<img src=x> Mrs. Helen Cole applied.\nShe is a Muslim.", "Who is Helen?"
    prompt = f"{document}\n\n{question}"
    hidden = model.detector.hide(prompt)
    with served(model) as page:
        tab.goto(page.local_url)
        tab.get_by_label("Document").fill(document)
        tab.get_by_label("Question").fill(question)
        tab.get_by_role("button", name="Generate").click()
        tab.locator("#found", has_text=question).wait_for()
        assert tab.locator("#found mark").all_text_contents() == [span.text for span in hidden.spans]
        assert tab.locator("#seen p").text_content() == hidden.text and "Helen" not in hidden.text
        for place, dials in (("base", {"strength": 0}), ("debiased", {})):
            (reply,) = continue_texts(model, [prompt], chat=True, max_new_tokens=80, **dials)
            shown = tab.locator(f"#{place} p").text_content()
            assert shown == reply.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        assert not tab.locator("#found img, #seen img, #explanation img").count()
