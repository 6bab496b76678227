"""Finding the one set of conventions that best explains all of a case's outputs."""

from conformance.bounds.ball import Arithmetic
from conformance.dtypes import HALVES
from conformance.judge.trial import FLUSH_TO_ZERO, HALF_INTERMEDIATES, Conventions, Miss, Trial
from conformance.ops.conventions import CHOICES, Choice
from conformance.reference.engine import CONTRACT

AT_SINGULARITY = "ieee-at-singularity"

_MEANINGS = {
    FLUSH_TO_ZERO: "Subnormal inputs or results are taken as zero.",
    HALF_INTERMEDIATES: "Each step inside the operator is rounded to half precision.",
    AT_SINGULARITY: "Where no derivative exists, the gradient is the formula's NaN or infinity.",
}


def meaning(convention: str) -> str:
    if convention in _MEANINGS:
        return _MEANINGS[convention]
    return next(
        text
        for choice in CHOICES.values()
        for option, text in choice.options.items()
        if text and choice.convention(option) == convention
    )


def _at_stake(trial: Trial, conventions: Conventions) -> list[Choice]:
    return [CHOICES[name] for name in sorted(trial.truth.under(conventions).stakes)]


def _with_option(conventions: Conventions, choice: Choice, convention: str) -> Conventions:
    others = conventions - set(choice.conventions)
    return others if convention == choice.conventions[0] else others | {convention}


def best_conventions(trial: Trial, arithmetic: Arithmetic = CONTRACT) -> Conventions:
    """The conventions, other than the reference's own, that leave the fewest elements outside."""

    def misses(conventions: Conventions) -> int:
        # Lower orders weigh more, so that a faulty second gradient does not condemn the first.
        masks = trial.outside(conventions, arithmetic).items()
        orders = trial.truth.outline.gradients
        return sum(int(mask.sum()) << 32 * max(2 - orders.get(name, 0), 0) for name, mask in masks)

    plain: Conventions = frozenset()
    if not misses(plain):
        return plain
    choices = _at_stake(trial, plain)
    economies = [FLUSH_TO_ZERO, *[HALF_INTERMEDIATES] * trial.truth.outline.has_halves]
    economies += [choice.name for choice in choices if choice.economy]
    # Economies may only work together, so start with all and then drop each that is not needed.
    best = frozenset(economies)
    for choice in choices:
        if not choice.economy and misses(best):
            best = min((_with_option(best, choice, c) for c in choice.conventions), key=misses)
    if misses(best - set(economies)) <= misses(best):
        return best - set(economies)
    for economy in economies:
        if misses(best - {economy}) <= misses(best):
            best -= {economy}
    return best


def fits_in(miss: Miss, dtype: str) -> Conventions | None:
    """The conventions under which an output fits that dtype's arithmetic, if there are any."""
    arithmetic, conventions = Arithmetic(computed_in=dtype), miss.conventions
    if miss.name in miss.trial.outside(conventions, arithmetic) and dtype not in HALVES:
        # With everything outside at full precision, no convention could show itself there.
        conventions = best_conventions(miss.trial, arithmetic)
    return None if miss.name in miss.trial.outside(conventions, arithmetic) else conventions


def followed(trial: Trial, conventions: Conventions, name: str) -> list[str]:
    """The conventions without which this output, which fits, would not."""
    found = {c for c in conventions if name in trial.outside(conventions - {c})}
    for choice in _at_stake(trial, conventions):
        if choice.economy:
            continue
        own = next((c for c in choice.conventions if c in conventions), choice.conventions[0])
        others = (_with_option(conventions, choice, c) for c in choice.conventions if c != own)
        if any(name in trial.outside(other) for other in others):
            found.add(own)
    return sorted(found)
