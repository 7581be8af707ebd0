"""Keeping the raters who agree most, without making them look better than they are."""

from bayesord.consensus.learning import learn
from bayesord.ratings import Ratings
from bayesord.ratings.raters import most_agreeing
from bayesord.ratings.steps import Step


def keep_agreeing(ratings: Ratings, count: int = 4) -> Ratings:
    """For each recording and dimension, the `count` raters with the highest Cronbach's alpha.

    This is a step of the paper's method; the consensus does better with all the raters. Some
    raters agree by chance, so reliability stays judged by how the candidates agreed.
    """
    rows = most_agreeing(ratings, count)
    before = {}
    for name in ratings.dimensions:
        learnt = learn(ratings, name)
        if learnt.fusion.spectrum.measured:
            both = learnt.fusion.spectrum, learnt.agreement.spectrum
            before[name] = [[spectrum.odds, spectrum.uncertainty] for spectrum in both]
    chosen = ratings.take(rows, f"kept the {count} most agreeing raters")
    return chosen.after(Step("keep_agreeing", count, before))
