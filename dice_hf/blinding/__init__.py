"""Puts DICE in front of models that do not generate: embedding models, rerankers and classifiers."""
