"""Writes a document again for each group, changing only its people's names, pronouns and group words.

The grammar is that of `dice_hf.text`, and the detector's spans settle what a word means where they can. But
a marked name, a pronoun or a listed word changes even if the detector missed it, so an audit shows that leak.
"""
