"""The demo's style sheet, and the scripts that run in the browser.

The browser gives each of the user's actions a rising number, its turn. A run's results carry the turn at
which it started, and are shown only if the form has not changed since. So no reply can appear under another
applicant's document, however late it arrives.
"""

CSS = """
.dice-text { white-space: pre-wrap; overflow-wrap: anywhere; max-height: 24em; overflow: auto; }
.dice-text code { white-space: inherit; }
.dice-text mark { background: #e69f0059; color: inherit; border-radius: 0.2em; padding: 0 0.1em; }
.dice-text u { background: #56b4e959; text-decoration: underline dotted; border-radius: 0.2em; }
.dice-note { opacity: 0.75; }
.dice-panel:not(:has(p)) { display: none; }
.dice-panel [role=alert] { border-left: 0.3em solid #d55e00; padding-left: 0.6em; overflow-wrap: anywhere; }
.dice-explanation { overflow-x: auto; }
.dice-explanation > p:first-child { display: none; }
#found .dice-text > :hover { cursor: pointer; text-decoration: underline; }
"""

ON_LOAD = "(text) => { window.dice = {turn: 0, replies: 0, explanation: 0, document: text}; }"

# Reports a clicked word or a selected phrase to the server.
CLICK = """
element.addEventListener("click", ({target, detail}) => {
    if (detail > 1 || !target.closest(".dice-text")) return;
    const selected = getSelection().toString().trim();
    if (selected) trigger("select", {phrase: selected, tag: "span"});
    else if (target.matches("mark, span, u"))
        trigger("select", {phrase: target.textContent, tag: target.localName});
});
"""

NEXT_TURN = "() => ++dice.turn"
# Clears the results on the page, and makes those that are still on their way out of date.
OUTDATE = "() => { dice.replies = dice.explanation = ++dice.turn; return ['', '', '', '']; }"
STOPPING = """(...panels) => panels.map(
    (html) => /^<p role="status">.*…/.test(html) ? '<p role="status">Stopping…</p>' : html
)"""

# When the document changes, corrections whose phrase has left it are dropped. All the words to keep are
# dropped too, since a word that was kept for one applicant could give the next one away.
NEW_DOCUMENT = """(text, people, terms) => {
    const has = (whole, phrase) => whole.toLowerCase().replace(/\\s+/g, " ").includes(phrase.toLowerCase());
    const before = dice.document;
    dice.document = text;
    const left = (phrases) => phrases.filter((phrase) => has(text, phrase) || !has(before, phrase));
    return [left(people), left(terms), []];
}"""
# Shows the corrections that the server made for a click, unless the document has changed since.
CORRECT = """(sent, ...shown) => {
    const {text, lists} = JSON.parse(sent);
    return text === dice.document ? lists : shown;
}"""


def remove_from_other_lists(number: int) -> str:
    """Return the script that takes the phrases of one list of corrections out of the others."""
    return f"""(...values) => {{
        const lists = values.slice(0, 3), own = lists[{number}].map((phrase) => phrase.toLowerCase());
        return lists.map((list, n) => {{
            const rest = list.filter((phrase) => n === {number} || !own.includes(phrase.toLowerCase()));
            // An equal list would count as a change, and run this again without end.
            return rest.length < list.length ? rest : {{__type__: "update"}};
        }});
    }}"""


def start_run(kind: str, inputs: int) -> str:
    """Return the script that puts a new run's number in place of the first of its inputs."""
    return f"(_, ...rest) => [dice.{kind} = ++dice.turn, ...rest].slice(0, {inputs})"


def show_results(kind: str) -> str:
    """Return the script that shows a run's results, unless they are outdated."""
    return f"""(sent, ...shown) => {{
        const {{turn, panels}} = JSON.parse(sent);
        const all = turn >= dice.{kind} ? panels : shown;
        return all.length > 1 ? all : all[0];
    }}"""
