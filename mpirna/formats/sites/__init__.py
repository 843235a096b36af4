"""Lists of sites: BED files, dbSNP and known variants."""
