import pytest
import torch

from abstain.nn.devices import cudnn_for_input_gradients, image_layout

cudnn = torch.backends.cudnn


def test_only_mps_keeps_its_channels_first():
    layouts = [image_layout(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert layouts == [torch.channels_last, torch.channels_last, torch.contiguous_format]


@pytest.mark.skipif(not hasattr(cudnn, "conv"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("choice", [None, "everything in tf32", "one operation"])
def test_tf32_is_off_for_gradients_however_it_was_chosen(choice, monkeypatch):
    def flags():
        return cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, cudnn.enabled, cudnn.benchmark

    monkeypatch.setattr(cudnn, "benchmark", True)
    if choice == "everything in tf32":
        monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    elif choice:
        monkeypatch.setattr(cudnn.rnn, "fp32_precision", "ieee")
    before = flags()
    with cudnn_for_input_gradients(recurrent=True):
        assert cudnn.conv.fp32_precision != "tf32"
        assert (cudnn.enabled, cudnn.benchmark) == (False, True)
    assert flags() == before
