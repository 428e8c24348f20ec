"""Reads users' files as text, and makes blinded copies of them.

- `reading` turns one file into text, with a reader from `formats`.
- `tables` reads a file as rows.
- `folders` runs `dice-hf hide --input`. It lists the files (`listing`), hides each one (`copies`, in
  `workers`), writes the results (`storing`), and records its progress so that it can resume (`ledger`).
"""
