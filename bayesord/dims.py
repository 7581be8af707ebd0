"""The names of axes, in PyMC models, DataTrees, saved fits and tables."""

CHAIN, DRAW = "chain", "draw"
DIMENSION, RATER, RECORDING, SOURCE, GROUP = "dimension", "rater", "recording", "source", "group"
TRACE, FRAME, TIME = "trace", "frame", "time"
STATE, FROM_STATE, TO_STATE = "state", "from_state", "to_state"
GAP = "gap"  # between neighbouring levels
SD = "sd"  # one for each state, or one for them all
MOVE = "move"  # from one state to a different one
RATER_GROUP = "rater_group"
COLUMN = "column"  # of the design matrix
EFFECT = "effect"  # a column other than the intercept
SOLUTION = "solution"  # one of the sets of levels that resampling gives
MODEL = "model"  # one HMM: a rater's for a dimension, or a trace's

SAMPLE = (CHAIN, DRAW)
MATRIX = (FROM_STATE, TO_STATE)
BY_RATER = (DIMENSION, RATER)

# What datasets call each field of hmm.Parameters, in its order, and the axes of one HMM's.
PARAMETERS: dict[str, tuple[str, ...]] = {
    "level_mean": (STATE,),
    "level_sd": (STATE,),
    "transition": MATRIX,
    "initial": (STATE,),
}
