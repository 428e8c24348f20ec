"""The three commands that train: `train`, `train-detector` and `add-attribute`.

All three run on one scaffold. `job` takes a command from its checks to its saved result, `workspace` keeps
its finished stages, and `loop` is the only optimisation loop.

    train            `pipeline` and `stages`, with word scope in `decoder/` and sentence scope in `sentence/`
    train-detector   `detector/`, which reads the documents that `texts/` writes
    add-attribute    `attribute/`
"""
