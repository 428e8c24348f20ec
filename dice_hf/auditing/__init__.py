"""Audits a model on the user's own documents, with and without DICE.

`running.audit` takes these steps:

1. `documents`, `cases` and `versions` write each document again for each group, and `texts` hides them all.
2. `asking`, `served`, `ranking` or a classifier runs the model. Whatever it gives, `outcomes` and
   `free_text` turn it into `measures`: points from 0 to 100 for each version.
3. `gaps` and `analysis` compare the groups, `cost` compares the two runs, and `leaks` compares the texts.
4. `verdict` says what the `findings` come to, and `summary` and `report` show them.
"""
