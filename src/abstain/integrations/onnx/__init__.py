"""A policy as an ONNX graph. Needs the `onnx` extra."""

from abstain.errors import require_extra

require_extra("onnx", "onnx", purpose="Exporting a policy")

from abstain.integrations.onnx.exporting import export  # noqa: E402

__all__ = ["export"]
