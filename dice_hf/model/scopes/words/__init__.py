"""Word scope, which feeds the decoder other embeddings in place of the words that name a group."""
