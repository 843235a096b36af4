#!/bin/sh
# For --preprocess: trims TruSeq adaptors and poor ends with cutadapt, and drops what is then too short.
# Each file is trimmed by itself, and mpirna drops the reads that have lost their mate.
set -eu
for file; do
    cutadapt --quiet --quality-base 33 --adapter AGATCGGAAGAGC --quality-cutoff 20 --minimum-length 25 \
        --output trimmed.fastq "$file"
    mv trimmed.fastq "$file"
done
