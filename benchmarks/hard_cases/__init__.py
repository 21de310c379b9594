"""Large jobs, careless clients and tight deployments, against a real service with default settings."""
