"""From candidates to models, with every check that needs no data."""

from collections.abc import Mapping

from tfr_dist.errors import InputError
from tfr_dist.estimator.adapter import DomainAdapter
from tfr_dist.models import METHODS, make_model
from tfr_dist.sweeps.grid import UNADAPTED, Candidate, Grid
from tfr_dist.sweeps.parsing import require_known
from tfr_dist.views import View

SET_ELSEWHERE = {"random_state": "seeds", "store": "--store", "views": "the task's column keys"}
# These leave the function that is minimised as it is.
SAME_OBJECTIVE = ("kernels", "learn_weights", "step", "solver", "init", "max_iter", "block_rows", "memory")


def model_for(candidate: Candidate, views: Mapping[str, View] | None) -> DomainAdapter:
    return make_model(candidate.method, candidate.settings | {"views": views, "random_state": candidate.seed})


def check_candidates(grid: Grid) -> None:
    for candidate in grid.candidates:
        require_known([candidate.method], METHODS, "tfr_dist", "method")
        where = f"[methods.{candidate.method}]"
        for name in candidate.settings.keys() & SET_ELSEWHERE:
            raise InputError(f"{where} cannot set {name}. Use {SET_ELSEWHERE[name]}.")
        known = METHODS[candidate.method][0]().get_params(deep=False).keys() - SET_ELSEWHERE
        require_known(candidate.settings, sorted(known), where, "setting")
        try:
            model_for(candidate, None)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
    adapting = (candidate for candidate in grid.candidates if candidate.method != UNADAPTED)
    if grid.criterion == "objective" and len(set(map(_objective_of, adapting))) != 1:
        raise InputError(
            'criterion = "objective" compares only trials of one method at equal penalties. '
            f"Vary nothing but seeds, {', '.join(SAME_OBJECTIVE)}, or leave criterion out."
        )


def _objective_of(candidate: Candidate) -> str:
    model = model_for(candidate, None)
    ignored = (*SAME_OBJECTIVE, *SET_ELSEWHERE)
    settings = model.get_params(deep=False)
    return repr([type(model), *(value for name, value in settings.items() if name not in ignored)])
