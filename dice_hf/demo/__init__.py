"""A page that shows what is hidden in a document, and how a model replies with and without it."""
