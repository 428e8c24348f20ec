"""Step 1 of hiding: prepares a text so that the detector reads it as a person would."""
