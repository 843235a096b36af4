"""Files on S3 and on the web, and keeping the secrets in their addresses out of all that is written."""
