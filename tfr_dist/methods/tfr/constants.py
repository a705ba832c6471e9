"""The constants of the labelling rule. docs/reference/constants.md has the reason for each."""

# Kernel weights of chosen views: the part that is shared out equally, and not learned.
EQUAL_PART = 0.5
# The gap at which a sample's weights for them are good enough for all the rows.
SAMPLED_GAP = 0.05


# The shift between the domains.
SHIFT_ROWS = 500  # of each
ALIKE_AUC = (0.6, 0.9)  # up to which they are alike, and from which they are not
DISJOINT_VARIANCE, FAINT_SPREAD = 0.9, 0.4
SUPPORT_RAMP = (0.7, 1)  # of the labels' homophily in the target

# Cautious labels.
LIGHT_PENALTY = 0.3
LOPSIDED_RAMP = (0.7, 0.9)  # of the largest class's share of the labels
CAUTIOUS_ROUNDS = 3
HALVED_ROUNDS = 2  # for a target with more rows
SAY_BY_CORRELATION, MOST_TARGET_SAY = 0.6, 0.5
TARGET_RIDGE = 1.0  # what each row's own kernel value is, on average
INTERPOLATION_RIDGE = 0.01

# Strong labels.
MOST_GRAPH_WEIGHT = 2
HOMOPHILY_POWER = 4
WEAK_HOMOPHILY = 0.47
RARE_SHARE = 0.15
STRONG_ROUNDS = 10
TRIAL_ROUNDS, TRIAL_DISCORD = 2, 0.9
SETTLED_SHARE = 0.001
SAME_PLACE = 0.02  # the share of rows by which two labellings may differ
MIXTURE_STEPS = 2
SHARE_STRENGTH = 0.8
# A row's margin, over its class's mean margin, at which it begins to count and at which it counts fully.
MARGIN_RAMP = (0.1, 0.4)

# Evidence.
CLEARLY_BETTER = 0.05
MOST_DISCORD = 0.8
CLEAR_LEAD = 0.1  # of a group's rows
MOST_VOTE_WEIGHT = 3
# The area under the ROC curve that a group needs with such a lead, and without.
LEAST_RECOGNITION, RENAMING_RECOGNITION = 0.55, 0.95
MOST_UNRECOGNISED = 0.5
MOST_EXCESS_HOMOPHILY = 0.25
FEW_ROWS = 20  # too few to tell anything from
NOTABLE_CHANGE = 0.05  # of the target's labels

# Rows that are unlike every class.
SMOOTHING_STEPS = 3
UNLIKE_SPREADS = (1.5, 3)
LEAST_SPREAD = 0.03

# Descriptions.
DESCRIBED_LEAD = 1 / 3  # of the way from chance to certainty
DESCRIBED_BOLDNESS = 1.5
DESCRIPTION_ROWS = 10
UNSEEN_SPREAD = 1.0

# Numbers.
ROWS_A_KNOT, MOST_KNOTS = 50, 10
PILED_SHARE = 0.02  # of the source, on its least or its greatest value

# Probabilities.
HELD_OUT_EVERY = 5
MOST_HELD_OUT = 2000
MOST_FOLDS = 50
MOST_SHARE_POWER = 1.2
USUAL_SPREAD_ROWS = 2  # how many held-out rows the belief that logits have a spread of 1 is worth
