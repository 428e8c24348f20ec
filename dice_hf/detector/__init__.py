"""The detector, which finds the words that show a person's group and says what to put in their place.

No language model takes part. In the order in which a text passes through them:

    detector.py    `DiceDetector`, the public class, which holds the parts below
    runner.py      one call's work, as `text/` and word scope ask for it
    reading.py     text to latents, with the encoder in reader.py (grid.py, batching.py, linear.py)
    deciding.py    latents to findings, with the heads and the flow in space.py and the router in roles.py
    purposes.py    what a request is for
    stored.py      what detectors of earlier releases need besides
"""
