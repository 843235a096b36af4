#!/bin/sh
# For --preprocess: trims TruSeq adaptors and drops poor reads with fastp.
# Each read must be treated alone, so all that fastp would work out from a file's first reads is set here:
# the adaptors, and poly-G trimming, which it otherwise turns on by the first read's name.
set -eu
options="--thread 1 --dont_eval_duplication --disable_trim_poly_g --json /dev/null --html /dev/null"
options="$options --adapter_sequence AGATCGGAAGAGCACACGTCTGAACTCCAGTCA"
if [ $# = 2 ]; then
    fastp $options --adapter_sequence_r2 AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT \
        --in1 "$1" --in2 "$2" --out1 "$1.trimmed" --out2 "$2.trimmed"
else
    fastp $options --in1 "$1" --out1 "$1.trimmed"
fi
for file; do mv "$file.trimmed" "$file"; done
