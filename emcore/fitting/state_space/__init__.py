"""From a table and a state-space spec to a result: checks, the choice of `states`, and standard errors."""
