"""Word scope: embeddings in the words' places, read causally."""
