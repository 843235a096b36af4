"""What a node allows a job, and what a job leaves on it."""
