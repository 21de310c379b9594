"""A fit as people read it: the table of estimates, the summary and the plot."""
