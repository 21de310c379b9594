"""Finding the best optimum: varied starts in a race, then split-and-merge moves."""
