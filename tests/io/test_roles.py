"""The truth, the prediction and the outputs are told apart under the names that people use."""

import numpy as np
import polars as pl
import pytest

import abstain
from abstain import AbstainWarning, InputError
from tests.io.samples import (
    BINARY_ERRORS,
    BINARY_LABELS,
    CLASSES,
    NAMES,
    POSITIVE,
    PREDICTED,
    PROBABILITIES,
    assert_is_sample,
    by_class,
    predictions,
)

pytestmark = pytest.mark.filterwarnings("error::abstain.AbstainWarning")
RANDOM = np.random.default_rng(2)
ROWS = len(NAMES)
CONFIDENCE = PROBABILITIES.max(axis=1)
MAIL = np.array(["ham", "spam"])
SHARE, SIGNED = RANDOM.random(ROWS), RANDOM.normal(size=(2, ROWS))
THRESHOLDED = (np.quantile(POSITIVE, 0.3) < POSITIVE).astype(int)


def read(columns, **options):
    return abstain.read(pl.DataFrame(columns), **options)


@pytest.mark.parametrize(
    ("truth", "answer"),
    [
        ("label", "response"),
        ("label", "gpt4_label"),
        ("label", "model_output"),
        ("label", "classification"),
        ("gold", "answer"),
        ("human_label", "llm_label"),
        ("Birder", "AI result"),
    ],
)
def test_the_answer_is_not_swapped_with_the_truth(truth, answer):
    data = read({"confidence": CONFIDENCE, truth: NAMES, answer: PREDICTED})
    assert predictions(data) == PREDICTED.tolist()
    assert data.errors.tolist() == (NAMES != PREDICTED).tolist()


@pytest.mark.parametrize("name", ["label", "prediction"])
def test_a_raw_response_is_no_prediction(name):
    raw = [f"I think so ({row})" for row in range(ROWS)]
    data = read({"llm_response": raw, name: PREDICTED, "confidence": CONFIDENCE})
    assert predictions(data) == PREDICTED.tolist()


@pytest.mark.parametrize("rival", ["resnet", "answer"])
def test_a_label_further_from_the_confidence_than_its_rival_is_refused(rival):
    columns = {"label": NAMES, rival: PREDICTED, "confidence": CONFIDENCE}
    with pytest.raises(InputError, match=f"'label' or '{rival}'.*--predicted"):
        read(columns)
    assert predictions(read(columns, predicted=rival)) == PREDICTED.tolist()


@pytest.mark.parametrize("name", ["response", "Scored Labels", "Random Forest"])
@pytest.mark.parametrize("outputs", [{"p_spam": POSITIVE}, {"p_spam": POSITIVE, "p_ham": 1 - POSITIVE}])
def test_a_tuned_threshold_is_found_under_any_name(name, outputs):
    data = read({"truth": MAIL[BINARY_LABELS], name: MAIL[THRESHOLDED], **outputs})
    assert predictions(data) == MAIL[THRESHOLDED].tolist()


def test_flags_that_a_threshold_gives_may_be_a_feature():
    with pytest.warns(AbstainWarning, match="'smoker'.*--predicted"):
        data = read({"truth": BINARY_LABELS, "smoker": THRESHOLDED, "prob": POSITIVE})
    assert data.errors.tolist() == BINARY_ERRORS


def test_a_prediction_named_like_the_outputs_is_no_new_class():
    columns = {"truth": BINARY_LABELS, "t_1_pred": POSITIVE, "t_0_pred": 1 - POSITIVE, "t_pred": THRESHOLDED}
    again = read(columns, recipe=read(columns).source.recipe)
    assert predictions(again) == THRESHOLDED.tolist()


def test_the_log_probability_of_one_of_two_answers_is_a_confidence():
    confidence = np.maximum(POSITIVE, 1 - POSITIVE)
    data = read({"label": BINARY_LABELS, "pred": (POSITIVE > 0.5) * 1, "logprob": np.log(confidence)})
    np.testing.assert_allclose(data.confidence, confidence)


def test_the_probability_of_the_true_class_is_no_confidence():
    with pytest.raises(InputError, match=r"true class.*--confidence"):
        read({"label": NAMES, "pred": PREDICTED, "true_class_prob": SHARE})


@pytest.mark.parametrize(
    "columns",
    [
        {"prob_pos": POSITIVE, "prob_neg": 1 - POSITIVE},
        {"Yes": POSITIVE, "No": 1 - POSITIVE},
        {"share_a": SHARE, "share_b": 1 - SHARE, "prob": POSITIVE},
        {"feature_0": SIGNED[0], "feature_1": SIGNED[1], "risk": POSITIVE},
        {"bmi": 27 + SIGNED[0], "ratio": SHARE, "oof_pred": POSITIVE},
        {"label": MAIL[BINARY_LABELS], "prob_not_spam": 1 - POSITIVE},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_two_classes_keep_their_meaning(columns):
    assert read({"label": BINARY_LABELS} | columns).errors.tolist() == BINARY_ERRORS


def test_a_category_among_the_features_is_neither_truth_nor_prediction():
    fraud = (SHARE + SIGNED[0] / 8 > 0.5) * 1
    with pytest.warns(AbstainWarning, match="'is_fraud'"):
        data = read({"category": NAMES, "is_fraud": fraud, "prob": SHARE})
    assert data.errors.tolist() == ((SHARE > 0.5) != fraud).tolist()


def test_a_coordinate_named_y_is_not_the_truth():
    assert_is_sample(read({"y": RANDOM.integers(0, 500, ROWS), "bird": NAMES, **by_class(PROBABILITIES)}))


def test_outputs_written_twice_are_one_set():
    twice = {"bird_probabilities": PROBABILITIES, **by_class(PROBABILITIES, "bird_probabilities_{}")}
    assert_is_sample(read({"label": NAMES, **twice}))


def test_the_truth_is_found_beside_unsorted_lists_of_classes():
    assert_is_sample(read({"bird": NAMES, "classes": [CLASSES] * ROWS, "scores": PROBABILITIES}))


def test_a_refusal_names_the_columns_that_were_summed():
    with pytest.raises(InputError, match=r"taken from 'prob_lr', 'prob_xgb'"):
        read({"label": BINARY_LABELS, "prob_lr": POSITIVE, "prob_xgb": SHARE})
