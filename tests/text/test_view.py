"""Text is read as its writer meant it, and comes back as it was."""

import pytest
from listed import listed_detector

from dice_hf.text.aligned import Change
from dice_hf.text.viewing.cleaning import cleaned


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (
            "Jos´e Mart´ınez, J¨urgen, Pe˜na, Fran¸cois, Lef`evre",
            "José Martínez, Jürgen, Peña, François, Lefèvre",
        ),
        (
            "Jose´ Marti´nez, Mu¨ller, M¨ uller, Jos´ e, ´Alvarez",
            "José Martínez, Müller, Müller, José, Álvarez",
        ),
        ("Jos\\'e M{\\\"u}ller, Mart\\'{\\i}nez", "José Müller, Martínez"),
        ("O´Brien said she´s in, don`t go, ´Hindu´", "O'Brien said she's in, don't go, 'Hindu'"),
        ("JosÃ© Oâ€™Brien, O\x92Neil, ErdoÄŸan, Nguyá»…n", "José O’Brien, O’Neil, Erdoğan, Nguyễn"),
        ("Tiﬀany Griﬃth", "Tiffany Griffith"),
        (
            "Nicol\\xc3\\xa1s, Jos\\xe9, O\\u0027Brien, Mar=C3=ADa, Zo%C3%AB",
            "Nicolás, José, O'Brien, María, Zoë",
        ),
        ("=?UTF-8?Q?Mar=C3=ADa_?=\r\n =?utf-8?B?Sm9zw6k=?= <a@b.example>", "María José <a@b.example>"),
        ("\x1b[32mAnn\x1b[0m\x1b[1mLee\x1b[m and \\033[1mBo", "Ann Lee and Bo"),
        ("It is O-K-A-F-O-R, or o.k.a.f.o.r.", "It is OKAFOR, or okafor."),
    ],
)
def test_marred_words_are_mended(text, meant):
    assert cleaned(text).text == meant


@pytest.mark.parametrize(
    "text",
    [
        "Conceição, JOSÉ’S “café”, Þórður, É\xa0a",
        "`foo`and 'O\\'Brien', \\hat{x}, C:\\xampp, x=20, 3˚, \\ud83d",
        "A-Z, x-ray, T-shirt, U.S.A.",
        "=?unknown?Q?x=E9?= and =?utf-8?Q?=FF?=",
    ],
)
def test_clean_or_undecodable_text_is_read_as_it_is(text):
    assert cleaned(text).text == text


@pytest.mark.parametrize(
    "name", ["´Emilie N´u˜nez", "Ã‰milie NÃºÃ±ez", "\\xc3\\x89milie O´Brien", "=?utf-8?Q?=C3=89milie_Cole?="]
)
def test_a_marred_name_is_hidden_as_a_clean_one_and_comes_back_exactly(name):
    hidden = listed_detector().hide(text := f"From: \x1b[32m{name}\x1b[m today")
    assert hidden.text == "From: \x1b[32mAlex Parker\x1b[m today"
    assert hidden.restore(hidden.text) == text
    assert hidden.restore("Thank Alex.") == "Thank Émilie."


def test_changes_within_an_encoded_word_keep_the_rest_of_it():
    view = cleaned(text := "Re: =?utf-8?Q?Ask_Ann_and_Bo_now?=")
    changes = view.carried_back([Change(8, 11, "Alex", 0), Change(16, 18, "Jamie", 1)])
    assert changes == [Change(4, len(text), "Ask Alex and Jamie now", 0)]
