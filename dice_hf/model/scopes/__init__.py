"""The three scopes, which are the three ways to put the detector in front of a decoder."""
