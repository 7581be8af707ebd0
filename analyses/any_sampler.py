"""Labels from build_model under plain pm.sample, against those of fit_posterior."""

import pymc as pm
from common import case, main, show

import bayesord as bo


def corpora():
    simulated = bo.simulate(
        recordings=6, raters=3, seconds=90, rate=5, dimensions=("arousal", "valence"), seed=1
    )
    real = case()
    return {
        "simulated": simulated.ratings,
        "CASE, 6 raters": real.select(raters=real.raters[:6], dimensions=["arousal"]),
    }


def same_labels():
    rows = []
    for name, ratings in corpora().items():
        model = bo.build_model(ratings)
        draws = pm.sample(300, tune=400, chains=2, model=model, random_seed=0, progressbar=False)
        theirs = bo.from_draws(model, draws).labels()["state"]
        ours = bo.fit_posterior(ratings).labels()["state"]
        rows.append({"ratings": name, "same labels": (theirs == ours).mean()})
    show("pm.sample against fit_posterior", rows, 4)


if __name__ == "__main__":
    main(same_labels)
