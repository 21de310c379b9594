"""The search's constants. Times are estimates from counts of arithmetic, never readings of a clock."""

# When runs are alike.
TOLERANCE = 0.1
"""Runs are compared once they are this near their optima, and optima this near each other count as one."""
CLOSE = 0.5
"""Optima within this of the best are taken to the user's tolerance before the winner is chosen."""
SLOW_ITERATIONS = 40
"""A leader that took more is taken to the user's tolerance while the search still goes on."""
SAME_CLUSTERS = 0.98
"""The adjusted Rand index from which two optima cluster alike."""

# A race.
LEGS = (8, 8, 12, 16, 24, 32, 48, 64, 88)
"""Iterations between one comparison of the runs and the next."""
OPTIMISM = 8.0
"""A run stays in the race if this many times its last leg's gain would bring it level with the leader."""
PRIOR_ROWS = (1e6, 1e6, 1e6, 30.0, 10.0, 3.0, 1.0)
"""For each outcome: how many rows of the pooled covariance each component gets, in a start's first steps."""
STACK_SECONDS = 80e-6
"""The arithmetic in one iteration of a stack. Less would leave a thread mostly running Python."""
CALL_SECONDS = 20e-6
"""Python's share of an iteration."""
START_SECONDS = 150e-6
LIVE_SECONDS = 2e-3
"""Runs with longer iterations go one at a time, each on all threads, and report as they go."""

# Rounds of starts and moves.
ROUND_SECONDS = 400e-6
"""The arithmetic in one iteration of all of a round's fresh starts."""
FEWEST_STARTS, STARTS_FOR_EACH, MOST_STARTS = 2, 4, 24
"""In one round. The second is for each component."""
SCOUTS = 3
"""No search ends with fewer starts, unless a fit is conclusive."""
PLENTY_OF_ROWS = 15
"""With so many for each parameter a fit may prove conclusive, so the first round has only the scouts."""
CLIMBERS = 2
"""Besides the best optimum, so many from other starts are improved by moves at a time."""
STANDARDS = ((0.5, 1, 3), (0.25, 2, 3), (0.08, 3, 3), (0.0, 3, 4))
"""The evidence that ends a search. For the least share of the starts that led to the best optimum: how many
rounds of moves from it must have brought nothing, and how many starts must have led there."""
TRIES_FOR_EACH_MOVE, MOST_FAILED_MOVES = 5, 200
"""With enough rows, and starts that disagree, each merge is tried so often with each split, up to a total."""
FEWEST_FAILED_MOVES = 48
"""Where components have their own covariances, the best optimum may have a narrow one that no start finds,
however well the starts agree."""
LONG_STANDING = 10
"""An optimum that so many rounds of moves have not improved needs to be found only twice."""
NEWCOMERS_FOR_EACH_MOVE = 10
"""So many components are tried as a replacement, for each of a round's other moves."""
DISAGREEING = 0.25
"""If a smaller share of the starts led to the best optimum of a subsample, it gets the whole search, and
the search goes on among more rows."""
RUGGED = 0.08
"""If a smaller share of the starts led to the best optimum, it is also crossed with its rivals."""
MOST_ROUNDS = 40
COLLAPSED_ROUNDS = 10
"""After so many rounds in which every run collapsed, the search gives up."""

# When the evidence does not come.
BUDGET_SECONDS = 2.0
SAMPLED_BUDGET_SECONDS, ROUGH_BUDGET_SECONDS = 0.3, 1.2
"""On a subsample, where optima a few nats apart differ by chance. The second is for starts that disagree."""
ROWS_FOR_EACH = 5
"""With fewer rows than this for each parameter, the budget shrinks."""
LEAST_BUDGET_SECONDS = 0.045
PASSES_FOR_EACH = 100
"""However long they take, the budget allows so many iterations for each component."""

# What is kept.
LISTED_OPTIMA = 10
KEPT_NUMBERS = 100_000
"""Optima keep their parameters up to about this total. The best three always do."""

# Choosing among candidates.
SCREENING_STARTS = 2
HOPEFUL_GAP = 20.0
"""A candidate within this of the best criterion is screened again, with more starts and with moves."""
CONTENDING_GAP = 6.0
"""One that is then within this gets the whole search."""
FAR_SHARE, FAR_TOLERANCE = 0.1, 10.0
"""A candidate far behind the leader is screened to a tolerance of this share of the gap, up to a limit."""
