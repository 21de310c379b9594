"""A fit as people read it: the table of estimates and the plots, for the command line and the dashboard."""
