#!/bin/sh
# Makes the outputs that `abstain demo` runs on: a 3-member ensemble's logits on Fashion-MNIST's test images.
# Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research), under the MIT licence.
#
# Usage: examples/demo_outputs.sh src/abstain/demo_data/fashion_mnist.npz
set -eu
output=${1:?Name the npz file to write.}

# The weights repeat exactly on one kind of CPU with one number of threads.
export OMP_NUM_THREADS=1
mkdir -p runs
abstain train fashion-mnist --members 3 --epochs 3 --tune-share 0 --validation-share 0 --device cpu -o runs/demo.safetensors
abstain infer runs/demo.safetensors --split test --device cpu -o "$output"
