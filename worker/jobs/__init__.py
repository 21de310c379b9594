"""The job store in Redis, shared by the API and the workers."""
