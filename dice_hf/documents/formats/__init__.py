"""One reader for each format. Each takes a file's bytes, and returns what a person who opens it sees."""
