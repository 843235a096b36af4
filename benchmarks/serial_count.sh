#!/usr/bin/env bash
# One sample through a stock aligner and then stock counters: the yardstick for `mpirna count`.
# It shares no code with mpirna.
#
# usage: serial_count.sh INDEX GENES.gtf OUT R1 [R2]
#   From the environment: ALIGNER (star or hisat2), COUNTERS (any of featurecounts, htseq and star),
#   STRANDEDNESS (unstranded), QUALITY_OFFSET (33), FEATURECOUNTS_ARGS, SPLICE_SITES (for hisat2)
set -euo pipefail
index=$1 gtf=$2 out=$3
shift 3
counters=${COUNTERS:-featurecounts} offset=${QUALITY_OFFSET:-33}
mkdir -p "$out"
exec 2>"$out/errors.log"

if [ "${ALIGNER:-star}" = star ]; then
    options=()
    [[ $1 != *.gz ]] || options+=(--readFilesCommand zcat)
    [[ $counters != *star* ]] || options+=(--quantMode GeneCounts)
    STAR --genomeDir "$index" --readFilesIn "$@" "${options[@]}" --outQSconversionAdd $((33 - offset)) \
        --outSAMtype BAM Unsorted --outFileNamePrefix "$out/" >/dev/null
    aligned=$out/Aligned.out.bam
else
    reads=(-U "$1")
    [ $# = 1 ] || reads=(-1 "$1" -2 "$2")
    aligned=$out/aligned.sam
    hisat2 -x "$index/genome" "${reads[@]}" "--phred$offset" --no-temp-splicesite \
        --known-splicesite-infile "$SPLICE_SITES" --summary-file "$out/summary.txt" -S "$aligned"
fi

case ${STRANDEDNESS:-unstranded} in
    unstranded) strand=(0 no) ;;
    forward) strand=(1 yes) ;;
    reverse) strand=(2 reverse) ;;
esac
if [[ $counters == *featurecounts* ]]; then
    read -ra options <<<"${FEATURECOUNTS_ARGS:-}"
    [ $# = 1 ] || options+=(-p --countReadPairs)
    featureCounts -a "$gtf" -s "${strand[0]}" "${options[@]}" -o "$out/featurecounts.txt" "$aligned"
fi
if [[ $counters == *htseq* ]]; then
    htseq-count --quiet --stranded "${strand[1]}" "$aligned" "$gtf" >"$out/htseq.txt"
fi
