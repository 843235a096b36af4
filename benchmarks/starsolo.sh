#!/usr/bin/env bash
# Stock STARsolo with its settings that match Cell Ranger: the yardstick for droplet libraries.
#
# usage: starsolo.sh STAR_INDEX OUT BARCODE_READS CDNA_READS LIST BARCODE_BASES UMI_BASES [MORE ARGUMENTS]
#   The reads are gzip files, lanes joined by commas. LIST is a plain file, or None.
set -euo pipefail
STAR --genomeDir "$1" --outFileNamePrefix "$2/" --readFilesIn "$4" "$3" --readFilesCommand zcat \
    --soloType CB_UMI_Simple --soloCBwhitelist "$5" --soloCBlen "$6" --soloUMIstart $(($6 + 1)) --soloUMIlen "$7" \
    --clipAdapterType CellRanger4 --outFilterScoreMin 30 --soloCBmatchWLtype 1MM_multi_Nbase_pseudocounts \
    --soloUMIfiltering MultiGeneUMI_CR --soloUMIdedup 1MM_CR --soloCellFilter EmptyDrops_CR "${@:8}"
