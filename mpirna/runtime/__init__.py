"""What every stage works with: the job, batches of records, memory and limits."""
