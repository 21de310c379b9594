"""Files in, files out: one reader and the writers, shared by the service and the command line."""
