"""Acting with a trained graph: policies, evaluation, video and ONNX export."""
