#!/usr/bin/env bash
# Everything that needs a GPU, offline. Run it in a clone with the `test` extra installed, and with gpt2,
# SmolLM2-135M and all-MiniLM-L6-v2 in the Hugging Face cache. `DICE_HF_DEVICE=cpu` rehearses it, small.
set -euo pipefail
cd "$(dirname "$0")/.."
export HF_HUB_OFFLINE=1
device=${DICE_HF_DEVICE:-cuda}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ "$device" = cpu ]; then
    training=(--prompts 32 --word-distill-steps 2 --test-pairs 2 --words-only)
    speed=(--batch 1 --prompt 20 --new 4 --repeats 1)
else
    python -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
    training=(--quick)
    speed=(--random-7b --dtype bfloat16 --batch 1 16 --prompt 20 1000 --new 128 --repeats 3)
fi

python -m pytest -q -m cuda
python -m dice_hf train --base openai-community/gpt2 "${training[@]}" --quiet --output "$scratch/trained"
python -m benchmarks.generation_speed smollm2-135m --device "$device" --scope text words \
    --no-self-debias --traffic "${speed[@]}"
