"""Users' files: reading them as text, and making blinded copies."""
