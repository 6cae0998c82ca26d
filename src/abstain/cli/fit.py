"""abstain fit"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from abstain.cli import options
from abstain.cli.outcome import print_breakdown
from abstain.cli.output import JsonFlag, SeedOption, note, print_json, say
from abstain.cli.reading import Reading, with_read_options
from abstain.cli.reporting import Images, NoRowDetails, ReportFile, Reporting
from abstain.errors import InputError, NotCertifiable
from abstain.io.atomic import check_output


def _share_option(text: str, metavar: str = "SHARE") -> Any:
    return typer.Option(metavar=metavar, help=text)


@with_read_options
def fit(
    context: typer.Context,
    files: options.Files,
    reading: Reading,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the policy.")] = Path(
        "policy.json"
    ),
    max_risk: Annotated[
        list[str] | None,
        _share_option(
            "Certify at most this share wrong among accepted rows, as 0.02 or 2%. "
            "Repeat as NAME=SHARE for a limit per predicted class or group."
        ),
    ] = None,
    coverage: Annotated[str | None, _share_option("Accept this share of rows. Certifies nothing.")] = None,
    confidence_level: Annotated[str, _share_option("Of the certificate.")] = "0.95",
    score: Annotated[
        str, typer.Option(metavar="NAME", help="The score; `abstain compare` lists them.")
    ] = "auto",
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the score, such as temperature=2."),
    ] = None,
    by: Annotated[
        Literal["class", "group"] | None, typer.Option(help="A threshold for each predicted class or group.")
    ] = None,
    max_missed: Annotated[
        list[str] | None,
        _share_option(
            "Certify at most this share of a true class accepted with a wrong answer.", "[CLASS=]SHARE"
        ),
    ] = None,
    min_class_coverage: Annotated[
        str | None, _share_option("With --max-risk, keep this coverage in every predicted class.")
    ] = None,
    error_cost: Annotated[
        str | None,
        typer.Option(
            metavar="COST",
            help="Take the cheapest threshold: the cost of a wrong answer, or a matrix with a row for "
            "each true class, as in '0,1;20,0'.",
        ),
    ] = None,
    review_cost: Annotated[float | None, typer.Option(metavar="COST", help="The cost of a review.")] = None,
    target_accuracy: Annotated[
        str | None, _share_option("DEGRE's goal: the accuracy of accepted rows.")
    ] = None,
    target_rejection: Annotated[str | None, _share_option("DEGRE's goal: the share rejected.")] = None,
    goal_weights: Annotated[
        str | None,
        typer.Option(metavar="A,R,E", help="DEGRE's goal: weights of accuracy, rejection and ECE."),
    ] = None,
    method: Annotated[
        Literal["walk", "sgr", "uncertified"], typer.Option(help="How --max-risk is met.")
    ] = "walk",
    fallback: Annotated[
        list[str] | None, _share_option("A looser risk to certify if --max-risk cannot be. May be repeated.")
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Other labelled rows to tune on, so that all of FILE certifies."),
    ] = None,
    combine: options.Combine = None,
    weights: options.Weights = None,
    decision_threshold: options.DecisionThreshold = None,
    prevalence: options.Prevalence = None,
    seed: SeedOption = 0,
    report: ReportFile = None,
    no_row_details: NoRowDetails = False,
    images: Images = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit an accept/reject policy on labelled predictions, and say what it guarantees.

    Exits with 3, and writes no policy, if the target cannot be certified. A report is still written.
    """
    import abstain
    from abstain.policy.summary import policy_summary, refusal_summary
    from abstain.scores.api import resolve

    inputs: list[str | Path] = [*files, *reading.inputs, *(tune or [])]
    check_output(output, inputs)
    reporting = Reporting(context, report, [*inputs, output], no_row_details, images)
    arguments: dict[str, Any] = {
        "max_risk": options.limits(max_risk, "--max-risk"),
        "coverage": options.optional_share(coverage, "--coverage"),
        "confidence_level": options.share(confidence_level, "--confidence-level"),
        "score": score,
        "by": by,
        "seed": seed,
        "max_missed": options.limits(max_missed, "--max-missed"),
        "min_class_coverage": options.optional_share(min_class_coverage, "--min-class-coverage"),
        "error_cost": _costs(error_cost),
        "review_cost": review_cost,
        "goal": _degre_goal(target_accuracy, target_rejection, goal_weights),
        "method": method,
        "fallback": [options.share(risk, "--fallback") for risk in fallback or []],
        "combine": combine,
        "weights": options.numbers(weights, "--weights"),
        "decision_threshold": decision_threshold,
    }
    settings = _settings(setting or [], taken={*arguments, "data", "tune"})
    positive, at_prevalence = (
        reading.options.get("positive"),
        options.optional_share(prevalence, "--prevalence"),
    )
    data = reading.read(files)
    tuning = abstain.read(tune, recipe=data.source.recipe) if tune else None
    try:
        policy = abstain.fit(data, tune=tuning, **arguments, **settings)
    except NotCertifiable as refusal:
        summary = refusal_summary(refusal)
        if reporting:
            data = data._decided_by(combine, arguments["weights"], decision_threshold)
            drawn = resolve(score, data, **settings)
            page = abstain.report.refusal_report(refusal, data, score=drawn, seed=seed, **reporting.options)
            summary = reporting.write(page)
        if as_json:
            print_json(summary)
        if output.exists():
            note(f"Warning: {output} is from an earlier run, and was left as it is.")
        raise
    # Before saving, so that a bad --prevalence leaves no file behind.
    policy.evidence.breakdown.two_class(positive, at_prevalence)
    policy.save(output)
    if not as_json:
        say(policy.describe().replace("\n", "\n\n"))
        print_breakdown(policy.evidence.breakdown, positive, at_prevalence)
        say(f"\nWrote {output}.")
    if reporting:
        page = abstain.report.fit_report(
            policy, data, positive=positive, prevalence=at_prevalence, **reporting.options
        )
        summary = reporting.write(page)
    if as_json:
        print_json(summary if reporting else policy_summary(policy, positive, at_prevalence))


def _costs(text: str | None) -> Any:
    if text is None:
        return None
    rows = [options.numbers(row, "--error-cost") or () for row in text.split(";")]
    return rows[0][0] if len(rows) == len(rows[0]) == 1 else rows


def _degre_goal(accuracy: str | None, rejection: str | None, weights: str | None) -> Any:
    fields: dict[str, Any] = {
        "target_accuracy": options.optional_share(accuracy, "--target-accuracy"),
        "target_rejection": options.optional_share(rejection, "--target-rejection"),
        "weights": options.numbers(weights, "--goal-weights"),
    }
    if given := {name: value for name, value in fields.items() if value is not None}:
        from abstain.goals.degre import DegreGoal

        return DegreGoal(**given)
    return None


def _settings(pairs: list[str], taken: set[str]) -> dict[str, Any]:
    settings = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    for key, value in settings.items():
        if not value or key in taken:
            raise InputError(f"--set takes a setting of the score, as in --set temperature=2, not {key!r}.")
    return settings
