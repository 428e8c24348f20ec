"""Writes the labelled text that a detector learns from.

`writer` expands the rules in `grammar/`, and fills them with invented people (`persons`, `pools`), with the
vocabulary's terms, and with real text (`sources`, `public`, `natural`, `excerpts`). `labels` describes what
each piece of text carries.
"""
