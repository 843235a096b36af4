"""From prepared reads to filtered calls: of each sample, and of the cohort."""

from mpirna.stages.variants.calling import CallShards
from mpirna.stages.variants.cohort_filter import FilterCohort
from mpirna.stages.variants.gathering import Gather
from mpirna.stages.variants.joint import GenotypeJointly

__all__ = ["CallShards", "FilterCohort", "Gather", "GenotypeJointly"]
