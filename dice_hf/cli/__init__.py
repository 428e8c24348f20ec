"""The `dice-hf` command. Each module here parses one command's arguments, calls the library, and prints."""
