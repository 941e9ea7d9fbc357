"""The tuned constants of ``Regimes``. docs/regimes.md describes the method that uses them.

Only a fit reads them. Values that prediction needs are copied into the model, so a change here
affects no saved model. After a change, refit the scorer with benchmarks/fit_regime_scorer.py.
"""

# --- Channels ---
# A channel is excluded if its time coverage is below this fraction of the best channel's.
MIN_CHANNEL_COVERAGE = 0.75

# --- Windows ---
# Candidate window lengths double from MIN_FILTER_WINDOW to MAX_AUTO_WINDOW, as long as the
# recordings contain MIN_WINDOW_COUNT non-overlapping windows.
MIN_FILTER_WINDOW = 10
MAX_AUTO_WINDOW = 5120
MIN_WINDOW_COUNT = 11
# An extra candidate for short states. Windows under MIN_FILTER_WINDOW have statistics, no filters.
MIN_WINDOW = 3
# A fit samples at most LANDMARK_WINDOWS non-overlapping windows, in contiguous blocks.
LANDMARK_WINDOWS = 1024
WINDOWS_PER_BLOCK = 32
# The window length divided by the hop.
HOPS_PER_WINDOW = 4
# Windows this many hops apart are treated as independent.
INDEPENDENCE_LAG = 5
# The number of filters on the values, and on their first differences, for one channel.
FILTER_COUNT = 64
# Each filter set is reduced to N_COMPONENTS by PCA, fitted on at most PCA_SAMPLE_SIZE windows.
N_COMPONENTS = 32
PCA_SAMPLE_SIZE = 1024
# The weight of the statistics relative to the filter components.
STATISTICS_WEIGHT = 0.1
# Each statistic is also weighted by its step score to this power.
STEP_SCORE_EXPONENT = 2
# A channel's level is used only if it has a jump of this many deviations of its differences.
JUMP_THRESHOLD = 4
# Such a level is detrended if its mean slope between the jumps exceeds this many deviations.
TREND_THRESHOLD = 1

# --- Proposals ---
# The limits on proposals for n_regimes="auto". The dwell is a mean segment length, in windows.
MAX_AUTO_REGIMES = 12
MIN_DWELL = 2.5
# Windows whose median level change is this many times their spread yield no proposals.
SLOPE_RATIO_THRESHOLD = 2.5
# A slope is clustered only if its autocorrelation at INDEPENDENCE_LAG exceeds this.
MIN_SLOPE_PERSISTENCE = 0.2
# Slow feature analysis: the number of features, and the ridge on the noise covariance.
N_SLOW_FEATURES = 12
SLOW_FEATURE_RIDGE = 0.1
# The Viterbi switch cost, in noise variances of one window: for generating a proposal, and after
# a discriminant has been fitted to it.
PROPOSAL_SWITCH_COST = 4
SWITCH_COST = 6
# The limit of a window's cost in the views of statistics. The HOPS_PER_WINDOW windows that hold a
# spike then cannot pay for two switches.
MAX_COST = 6.5

# --- Scoring ---
# The ridges of the cross-validated regression, and of the centroids' noise covariance.
REGRESSION_RIDGE = 0.15
CENTROID_RIDGE = 0.3
# Cross-validation predicts a window without the windows within this many hops of it.
HOLDOUT_RADIUS = 5

# --- Novelty ---
# A window is odd if, for every regime, a statistic or one of the NOVELTY_COMPONENTS leading
# components is at least NOVELTY_THRESHOLD deviations from the mean. An odd segment needs about
# MIN_NOVELTY_WINDOWS such windows.
NOVELTY_COMPONENTS = 8
NOVELTY_THRESHOLD = 5
MIN_NOVELTY_WINDOWS = 3
