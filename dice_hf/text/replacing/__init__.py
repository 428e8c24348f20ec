"""Steps 4 and 5 of hiding: gives each mention a stand-in, and writes the stand-ins into the text."""
