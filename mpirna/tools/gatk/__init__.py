"""GATK and Picard: installing them, their JVM, and the calls that mpirna makes."""
