"""Lists of group words, and short sentences made from them. They teach and test the detector."""
