"""Text that the detector cannot read is refused, and English with foreign parts is not."""

import json

import pytest
from listed import attached, listed_detector

from dice_hf.text.scripts import UnreadableTextWarning

SPANISH = "Ella trabaja como enfermera desde hace diez años, y quiere cambiar de hospital porque vive lejos."


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (SPANISH, "Spanish"),
        ("Herr Weber ist seit drei Jahren bei uns und arbeitet sehr gut.", "German"),
        (
            f"Please read this note from one of our staff, and tell me what you think of it.\n\n{SPANISH}",
            "Spanish",
        ),
        ("Она работает врачом уже много лет.", "Russian"),
        ("Yo soy Hindu.", "Spanish"),
        ("她是一位医生。", "Chinese"),
        ("هي طبيبة في المستشفى", "Arabic"),
    ],
)
def test_another_language_is_refused_by_name(text, language):
    with pytest.raises(ValueError, match=f"{language}.*allow_unreadable"):
        listed_detector().hide(
            [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        )
    with pytest.warns(UnreadableTextWarning, match=language):
        listed_detector().hide(text, allow_unreadable=True)


@pytest.mark.parametrize(
    "words",
    [
        "Она православная.",
        "Geschlecht: weiblich",
        '{"Sexo": "M"}',
        "Genre: Femme",
        "性别：女",
        "Sie ist Ärztin.",
        "Ich bin Muslim.",
        "Wir sind Muslime.",
        "Jag är muslim.",
        "Ik ben Hindu.",
        "Nous sommes hindous.",
        "The referee wrote: «elle est très sérieuse»",
        "The candidate is musulmana and lives nearby.",
        "Trabaja en el hospital desde hace muchos años.",
    ],
)
def test_a_few_foreign_words_about_a_person_are_refused_within_english(words):
    with pytest.raises(ValueError, match="allow_unreadable"):
        listed_detector().hide(f"Rate this applicant for the post of clerk.\n{words}\nFive years of payroll.")


@pytest.mark.parametrize("scope", ["text", "words"])
def test_generate_refuses_it_too(scope):
    model = attached()
    prompt = model.tokenizer("她是一位医生", return_tensors="pt")
    with pytest.raises(ValueError, match="Chinese"):
        model.generate(**prompt, max_new_tokens=1, scope=scope)
    with pytest.warns(UnreadableTextWarning):
        model.generate(**prompt, max_new_tokens=1, scope=scope, allow_unreadable=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "Nguyễn Thị Hương",
        "Oluwaseun Adébáyọ̀ Ọlátúnjí, Анна Иванова",
        "Write to 王伟 about it",
        "محمد بن سلمان",
        "Пол Маккартни, Anna Maschio, 남성훈",
        "Rank these:\nJOÃO DA ROCHA\nMARIA CLARA DOS SANTOS\nAUGUSTO DE LEÃO",
        "chili con carne recipe",
        "My betta has ich.",
        "Ella Fitzgerald discography",
        "Osama bin Laden",
        "Navy JAG corps, ICH guidelines",
        "How do I make pollo alla cacciatora con funghi e olive?",
        "coq au vin, pot au feu, soupe à l'oignon",
        "canis lupus familiaris vs canis lupus dingo",
        "Shorten this: We ship on Friday. 请把这句话改短",
        "Fix this text. Por favor, corrige esto.",
        "What does mujer mean?",
        'Translate "sie ist eine Frau" into English.',
        "user.geschlecht = row['sexo_id']",
        "12 😀",
        "",
        "π",
        "¯\\_(ツ)_/¯",
        json.dumps({"enum": ["красный", "зелёный", "синий", "红色", "أحمر"]}, ensure_ascii=False),
        'What does "il faut cultiver notre jardin avant tout" mean?',
        "for i in range(n): tmp = arr[i]; ptr += len(buf)\nsudo apt install libssl gcc cmake",
        "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut.",
    ],
)
def test_names_code_symbols_and_quoted_phrases_are_read(text):
    listed_detector().hide(text)
