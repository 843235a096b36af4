"""Counting alleles at given SNPs, and what the counts tell: imbalance, identity and contamination."""
