"""From a spec and a table to a result: preparation, selection and standard errors."""
