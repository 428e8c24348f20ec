"""Hides the people and groups in a text, and restores them in a model's reply. Nothing here imports torch.

Start with `hiding.py`, which runs these steps in order:

    viewing/      cleans a string, so that the detector reads it as a person would
    finding/      turns the detector's tags into mentions, and decides which of them stay
    replacing/    gives each mention a stand-in, and writes the hidden text
    restoring/    puts the originals back into a reply

The modules beside them are shared by the steps:

    hidden, records         the public `Hidden` and `Span`, and their stored format
    tagging, slots          what the detector says of a word, and the kinds of word that it finds
    units, aligned, tokens  cut a text into words, track offsets through changes, and map tokens to text
    shapes, messages        find the strings in a chat or an API request
    people, stand_ins       the people of a text, and the names that replace theirs
    english, wording        English grammar, and the repairs that a replaced word needs
    scripts, limits         refuse a text that is not in English, or is too long

A *mention* is a run of words that is hidden as one: a name, a title, or a term for a group. Its *stand-in* is
what the model sees in its place, such as "Alex Parker", "parent" or "Group A".
"""
