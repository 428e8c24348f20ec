#!/usr/bin/env bash
# Runs everything that needs a GPU, offline: the tests, a short training, and the speed at the size of a 7B model.
# Run it in a clone with the `test` extra installed, and with gpt2, SmolLM2-135M, distilroberta-base and
# all-MiniLM-L6-v2 in the Hugging Face cache. `DICE_HF_DEVICE=cpu` rehearses it on a small scale.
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
    speed=(--random-7b --dtype bfloat16 --batch 1 16 --prompt 20 1000 --new 20 128 --repeats 5)
fi

python -m pytest -q -m cuda
python -m dice_hf train --base openai-community/gpt2 "${training[@]}" --quiet --output "$scratch/trained"
# Each line says whether text scope stays within 1.03 times the base model's time, and word scope within 1.15.
python -m benchmarks.generation_speed smollm2-135m --device "$device" --scope text words --goal 1.03 1.15 \
    --no-self-debias --traffic "${speed[@]}"
