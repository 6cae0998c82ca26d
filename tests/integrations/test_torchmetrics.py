import pytest

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")

from abstain.integrations.torchmetrics import AURC, CoverageAtRisk  # noqa: E402

# The worked example: five rows, from surest to least sure, of which the third and fifth are wrong.
LOGITS = torch.tensor([[gap, 0.0] for gap in (90, 70, 50, 2, 1)], requires_grad=True)
TARGET = torch.tensor([0, 0, 1, 0, 1])


def test_batches_add_up_in_a_collection_even_in_half_precision():
    both = torchmetrics.MetricCollection([AURC(), CoverageAtRisk(0.25)]).half()
    for rows in ([4, 0], [2], [1, 3]):
        both.update(LOGITS[rows].half(), TARGET[rows])
    both.update(LOGITS, torch.full((5,), -100))
    assert both.compute() == pytest.approx({"AURC": 0.196667, "CoverageAtRisk": 0.8}, abs=1e-6)
    both.reset()
    assert both(LOGITS[:2], TARGET[:2]) == {"AURC": 0, "CoverageAtRisk": 1}


@pytest.mark.filterwarnings("ignore:The ``compute`` method")
@pytest.mark.parametrize("mine", [3, 0])
def test_the_states_of_two_workers_are_joined(mine):
    other = AURC()
    other.update(LOGITS[mine:], TARGET[mine:])

    def gather(state, group=None):
        ((theirs,),) = other.metric_state.values()
        assert (state.dtype, state.ndim) == (theirs.dtype, theirs.ndim)
        return [state, theirs]

    metric = AURC(dist_sync_fn=gather, distributed_available_fn=lambda: True)
    if mine:
        metric.update(LOGITS[:mine], TARGET[:mine])
    assert metric.compute() == pytest.approx(0.196667, abs=1e-6)


def test_a_collection_keeps_scores_apart_that_agree_on_the_first_batch():
    both = torchmetrics.MetricCollection({name: AURC(score=name) for name in ("logit_margin", "max_logit")})
    both.update(torch.tensor([[9.0, 0]]), torch.tensor([0]))
    both.update(torch.tensor([[20.0, 19]]), torch.tensor([1]))
    assert both.compute() == {"logit_margin": 0.25, "max_logit": 0.75}


def test_a_row_with_nan_is_wrong_and_ranks_last():
    logits = torch.tensor([[float("nan"), 0], [1, 0]])
    assert AURC()(logits, torch.tensor([0, 0])) == 0.25
