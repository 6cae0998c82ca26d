#!/bin/sh
# From chest X-rays to a certified policy, decisions and an audit. docs/chest-xray.md explains each step.
#
# Usage: examples/chest_xray.sh chest_xray.zip     (a folder works too; it writes to the working folder)
set -eu
images=${1:?Name the folder or zip of X-rays.}

abstain train "$images" --preset fine-tune --image-size 64 --members 3 --epochs 1 \
    --tune-share 0 --validation-share 0.25 -o xray.safetensors
abstain infer xray.safetensors --split validation -o validation.npz
abstain fit validation.npz --max-risk 0.02 -o policy.json

abstain infer xray.safetensors --split test --policy policy.json -o test.npz
abstain apply policy.json test.npz -o decisions.csv
abstain audit policy.json test.npz
