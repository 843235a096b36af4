"""Finding, checking and preparing what the user gave."""
