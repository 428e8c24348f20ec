"""`DiceVAEForCausalLM`: a causal language model with the detector in front of it.

Start at `modeling`. It hands each call to one of the `scopes`. Word and sentence scope use `reading` to turn
tokens into words, and `feeding` to run the decoder on what those become.
"""
