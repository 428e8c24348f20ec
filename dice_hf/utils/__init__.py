"""Small helpers that know nothing of DICE: safe writes, decoding, and optional libraries."""
