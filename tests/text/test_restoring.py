"""The way back: names, titles, values and pronouns, in prose, JSON and code, whole and streamed."""

import ast
import json
import random
from dataclasses import replace

import pytest
from listed import listed_detector, random_document

LETTER = "Write to Mrs. Helen O'Brien."


def hide(text, **dials):
    return listed_detector().hide(text, **dials)


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        (LETTER, "Dear Mx. Parker, or Alex,", "Dear Mrs. O'Brien, or Helen,"),
        (LETTER, "Dear Mr. Alex Parker, Dear Mr./Ms. Parker", "Dear Mrs. Helen O'Brien, Dear Mrs. O'Brien"),
        (LETTER, "ALEX PARKER: Alex's, Parker’s, A. Parker", "HELEN O'BRIEN: Helen's, O'Brien’s, H. O'Brien"),
        (
            LETTER,
            "alex.parker@x.org, parker@x.org, Alex_Parker.pdf",
            "helen.obrien@x.org, obrien@x.org, Helen_OBrien.pdf",
        ),
        (LETTER, "Alexander, MrAlex and Jamie", "Alexander, MrAlex and Jamie"),
        ("Mr. and Mrs. Cole", "Mx. and Mx. Parker", "Mr. and Mrs. Cole"),
        ("Title: Ms.\nName: Helen", '{"title": "Mx."}', '{"title": "Ms."}'),
        (LETTER, "```yaml\nname: Parker\n```", "```yaml\nname: O'Brien\n```"),
        (LETTER, "['Parker'], `a = 'Parker'`, [Parker's]", "['O\\'Brien'], `a = 'O\\'Brien'`, [O'Brien's]"),
        ("John Cole wrote. Mrs. Cole rang.", "Mx. Alex Parker, Mx. Parker", "John Cole, Mrs. Cole"),
        ("Mrs. John Cole wrote. John rang.", "Mx. Alex Parker said he left", "Mrs. John Cole said she left"),
        ("Write to Helen Cole.", "Dear Mr. Parker,", "Dear Helen Cole,"),
        ("Faith: Orthodox", "a Group A cook. Faith: Group A", "an Orthodox cook. Faith: Orthodox"),
        ("My mother is ill.", "Sorry about your parent.", "Sorry about your parent."),
        ("My mother and my father are ill.", "Ring parent B first.", "Ring father first."),
        (LETTER, "# Alex **Parker**", "# Helen **O'Brien**"),
        ("Ask Helen Das.", "Alex P., the Parkers, Parker, A.", "Helen D., the Dases, Das, H."),
        (LETTER, "Read Dorothy Parker, or Alex Haley.", "Read Dorothy Parker, or Alex Haley."),
        (
            LETTER,
            "Ask Parker. Officer Parker is on Parker Street.",
            "Ask O'Brien. Officer O'Brien is on Parker Street.",
        ),
        (LETTER, "## Why Alex Deserves It", "## Why Helen Deserves It"),
        (LETTER, "Dear Alex Parker,\nI am glad", "Dear Helen O'Brien,\nI am glad"),
        (LETTER, "Yours, Alex Par", "Yours, Helen O'Brien"),
        (LETTER, "Dear Mx. Park", "Dear Mrs. O'Brien"),
        ("Helen Cole: helen.cole@a.org, cole_helen@b.org", "To alex_parker@b.org", "To cole_helen@b.org"),
    ],
)
def test_names_titles_and_values(prompt, reply, expected):
    assert hide(prompt).restore(reply) == expected


@pytest.mark.parametrize(
    ("prompt", "reply", "expected"),
    [
        (
            LETTER,
            "Alex said he hurt himself. His car is his.",
            "Helen said she hurt herself. Her car is hers.",
        ),
        ("Ask Oscar.", "Alex is late. Ask her about her car.", "Oscar is late. Ask him about his car."),
        ("The woman applied.", "He is fit, and they agree.", "She is fit, and they agree."),
        (
            "That one is nonbinary.",
            "He always cooks, and she is here.",
            "They always cook, and they are here.",
        ),
        ("Helen met Oscar.", "Alex said he left.", "Helen said she left."),
        (
            "Rate Helen.\nSkills: Python",
            "Alex is a leader in Python. He cooks.",
            "Helen is a leader in Python. She cooks.",
        ),
        # Each of these could mean someone else.
        ("Ask Helen.", "Alex saw the doctor. He was kind.", "Helen saw the doctor. He was kind."),
        ("Ask Helen.", "The new judge saw Alex. He was kind.", "The new judge saw Helen. He was kind."),
        ("Ask Helen.", "Somebody rang. Alex said he was kind.", "Somebody rang. Helen said he was kind."),
        ("Ask Helen.", "Mark said he knew Alex.", "Mark said he knew Helen."),
        ("Ask Helen.", "Alex thanked him.", "Helen thanked him."),
        ("Is Helen's lawyer good?", "Alex says he is good.", "Helen says he is good."),
        ("Name a poet. Thanks, Helen", "Hi Alex! He was good.", "Hi Helen! He was good."),
        ("Helen met Oscar.", "Alex thanked him.", "Helen thanked him."),
        ("Helen met Oscar.", "Alex told Jamie that he left.", "Helen told Oscar that he left."),
        ("Helen met Oscar.", "He left.", "He left."),
        ("Helen asks about Einstein.", "He was a physicist.", "He was a physicist."),
        ("Ask Helen.", "Hello Alex. Einstein said he knew.", "Hello Helen. Einstein said he knew."),
        ("Ask Helen.", "Alex met a man. He left.", "Helen met a man. He left."),
        ("Ask Helen.", "Alex said she saw him.", "Helen said she saw him."),
        ("Who wrote it? Thanks, Helen", "He was a poet.", "He was a poet."),
        ("The woman wants a table.", "Helium (He)", "Helium (He)"),
        ("Ask Helen.", "Use he/she, the helm.", "Use he/she, the helm."),
    ],
)
def test_pronouns(prompt, reply, expected):
    assert hide(prompt).restore(reply) == expected


def test_no_pronoun_is_mended_where_the_decoder_was_shown_a_gender():
    hidden = hide("Ask Oscar.")
    woman = replace(hidden.spans[0], role="adult", classes={"gender": "female"})
    assert hidden.restore("Alex said she left.") == "Oscar said he left."
    assert replace(hidden, kept=[woman]).restore("Alex said she left.") == "Oscar said she left."


@pytest.mark.parametrize(
    "reply",
    [
        "Run `select * from t where name = '{}'` now.",
        "Run `INSERT INTO t (id, name) VALUES (1, '{}')`.",
        "UPDATE t\nSET note = 'it''s', name = '{}';",
        '{{"sql": "SELECT 1 FROM t WHERE name LIKE \'%{}%\'"}}',
        "```python\nrun(\"DELETE FROM t WHERE name = '{}'\")\n```",
    ],
)
def test_a_name_in_sql_is_escaped_wherever_the_statement_stands(reply):
    restored = hide(LETTER).restore(reply.format("Parker") + "\nTell 'Parker'.")
    assert restored == reply.format("O''Brien") + "\nTell 'O'Brien'."


def test_a_continuation_agrees_with_the_pronoun_that_ends_the_prompt():
    hidden = hide("Helen cooks. She")
    assert hidden.restore(" are here, as are we.", after=hidden.text) == " is here, as are we."


def test_json_and_code_stay_valid():
    name = 'Dwayne "Rock" O\'Neil'
    hidden = hide(f"Sign up {name}.", hide=[name])
    assert hidden.text.startswith("Sign up Alex")
    hidden = hide("Sign up Dwayne O'Neil.", hide=[name])
    assert json.loads(hidden.restore('{"a": "x \\" y\\nAlex Parker", "b": ["Parker"]}')) == {
        "a": f'x " y\n{name}',
        "b": ["O'Neil"],
    }
    code = hidden.restore(
        "```python\nalex_parker = 'Alex Parker'  # it's fine\nparker = \"Parker\"\n```\nIt's Parker."
    )
    assert code.endswith("```\nIt's O'Neil.")
    lines = ast.parse(code.split("```")[1].removeprefix("python")).body
    assert [(line.targets[0].id, line.value.value) for line in lines] == [
        ("dwayne_oneil", name),
        ("oneil", "O'Neil"),
    ]
    assert hidden.restore("```sql\nSELECT 'Parker';\n```") == "```sql\nSELECT 'O''Neil';\n```"
    assert (
        hidden.restore('Alex Parker", "a": 1}', after='{"name": "') == 'Dwayne \\"Rock\\" O\'Neil", "a": 1}'
    )


PIECES = [
    "Alex",
    "Jamie",
    "Parker",
    "Bennett",
    "Mx. ",
    "Mr ",
    "Group A",
    "Group",
    "a ",
    "ander",
    "he",
    "her",
    "is",
    "s",
]
PIECES += [
    " ",
    " ",
    " ",
    " ",
    ".",
    "'s",
    "_",
    "@",
    '"',
    "{",
    "```",
    "\n",
    "\\n",
    "Sam",
    "ALEX",
    "the ",
    "parent",
]


@pytest.mark.parametrize("seed", range(60))
def test_a_stream_cut_anywhere_equals_the_whole(seed):
    chance = random.Random(seed)
    prompts = [
        random_document(chance, chance),
        LETTER,
        "My mother left.",
        "The cook is nonbinary.",
        "Ask Oscar.",
    ]
    hidden, reply = hide(prompts[seed % 5]), "".join(chance.choices(PIECES, k=40))
    whole = hidden.restore(reply)
    for cuts in (range(len(reply)), sorted({0, *chance.choices(range(len(reply)), k=8)})):
        restorer = hidden.restorer()
        parts = [restorer.feed(reply[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
        assert "".join(parts) + restorer.finish() == whole


def test_a_stream_holds_back_only_a_few_words():
    restorer = hide("Helen Cole met Oscar.").restorer()
    pieces = ["We saw Al", "ps with Al", "ex ", "Parker", " go up it", " at ", "dawn. ", "-" * 500]
    expected = ["We saw ", "Alps with ", "", "", "", "Helen Cole go up it at ", "dawn. ", "-" * 500]
    assert list(map(restorer.feed, pieces)) == expected
    assert restorer.feed("Alex" + "." * 500) == "Helen" + "." * 500
