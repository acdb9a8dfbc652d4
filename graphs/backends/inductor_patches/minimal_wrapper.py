"""Reduces AOTInductor's C++ wrapper to the function that runs the graph, and the entry points that the loader calls.

The rest of the wrapper is a container for serving a model: it swaps weights, checks inputs and pools instances.
Compiling it takes 7 s for every kernel, however small; compiling the reduced wrapper takes 0.6 s.
"""

import re
from collections.abc import Iterable

import torch
from torch import Tensor

WRAPPER_HEADERS = (
    "array",
    "c10/util/generic_math.h",
    "torch/csrc/inductor/aoti_runtime/utils.h",
    "torch/csrc/inductor/aoti_runtime/scalar_to_tensor.h",
    "torch/csrc/inductor/aoti_torch/generated/c_shim_cpu.h",
)
"""The headers that must precede a reduced wrapper."""

_DECLARATIONS_PATTERN = re.compile(r'(?s).*\n\} // extern "C"\n(.*?)namespace torch::aot_inductor \{')
_BODY_PATTERN = re.compile(r"(?s)\nvoid AOTInductorModel::run_impl\(.*?\n\) \{\n(.*)\n\} // AOTInductorModel::run_impl")
_CONTAINER_STATEMENT_PATTERN = re.compile(r"(?m)^.*(__check_inputs_outputs\(|AOTInductorModelKernels&).*\n")
_INPUT_PATTERN = re.compile(r"auto (\w+) = std::move\((inputs\[\d+\])\);")
_INPUT_RELEASE_PATTERN = re.compile(r"\b(inputs\.clear|arg\d+_\d+\.reset)\(\);")
_ENTRY_POINT_PATTERN = re.compile(r"AOTIRuntimeError\s+(AOTInductor\w+)\(")

_SOURCE_TEMPLATE = """
{declarations}
using namespace torch::aot_inductor;
namespace {{
thread_local std::string last_error;
[[maybe_unused]] int64_t align(int64_t byte_count) {{ return (byte_count + 63) & -64; }}

struct Model {{
    const int32_t device_idx_ = -1;
    std::vector<RAIIAtenTensorHandle> constants, *constants_ = &constants;
    Model() {{ {constants} }}
    void run(AtenTensorHandle* input_handles, AtenTensorHandle* output_handles,
             AOTIProxyExecutorHandle proxy_executor) {{
{body}
    }}
}};
}}

extern "C" {{
int32_t AOTInductorModelContainerCreateWithDevice(Model** model, size_t, const char*, const char*) {{
    *model = new Model;
    return 0;
}}
int32_t AOTInductorModelContainerDelete(Model* model) {{ delete model; return 0; }}
int32_t AOTInductorModelContainerGetNumOutputs(Model*, size_t* count) {{ *count = {output_count}; return 0; }}
int32_t AOTInductorGetLastError(const char** message) {{ *message = last_error.c_str(); return 0; }}
int32_t AOTInductorModelContainerRun(
    Model* model, AtenTensorHandle* inputs, size_t input_count, AtenTensorHandle* outputs, size_t, void*,
    AOTIProxyExecutorHandle proxy_executor
) {{
    int32_t status = 0;
    bool is_grad_enabled = aoti_torch_grad_mode_is_enabled();
    aoti_torch_grad_mode_set_enabled(false);
    try {{
        if (input_count != {input_count}) throw std::runtime_error("the kernel takes {input_count} inputs");
        model->run(inputs, outputs, proxy_executor);
    }} catch (const std::exception& error) {{
        last_error = error.what();
        status = 1;
    }}
    aoti_torch_grad_mode_set_enabled(is_grad_enabled);
    return status;
}}
"""

_CONSTANT_TEMPLATE = """{{
    alignas(64) static unsigned char data[] = {{{data}}};
    static const int64_t sizes[] = {{{sizes}}}, strides[] = {{{strides}}};
    AtenTensorHandle handle;
    aoti_torch_create_tensor_from_blob(
        data, {ndim}, sizes, strides, {offset}, aoti_torch_dtype_{dtype}(), aoti_torch_device_type_cpu(), -1, &handle);
    constants.emplace_back(handle);
}}"""


def reduce_wrapper(source: str, input_count: int, output_count: int, constants: Iterable[Tensor]) -> str:
    """Return the reduced form of the wrapper `source`, with the graph's `constants` embedded in it.

    Raise `ValueError` if `source` does not have the expected structure.
    """
    declarations = _DECLARATIONS_PATTERN.match(source)
    body = _BODY_PATTERN.search(source)
    if declarations is None or body is None:
        raise ValueError("AOTInductor's wrapper has an unknown structure; set SKILLWIRE_TIER=portable")
    statements = _CONTAINER_STATEMENT_PATTERN.sub("", body[1])
    # One vector owns all inputs until the call returns. A destructor for each would double the compiler's work.
    statements = _INPUT_RELEASE_PATTERN.sub("", _INPUT_PATTERN.sub(r"auto& \1 = \2;", statements))
    reduced_source = _SOURCE_TEMPLATE.format(
        declarations=declarations[1],
        constants="".join(map(_format_constant, constants)),
        body=statements,
        input_count=input_count,
        output_count=output_count,
    )
    # The loader looks up every entry point, although it calls only those above.
    unused_names = [name for name in _ENTRY_POINT_PATTERN.findall(source) if f" {name}(" not in _SOURCE_TEMPLATE]
    stubs = "".join(f"int32_t {name}() {{ return 1; }}\n" for name in dict.fromkeys(unused_names))
    return f"{reduced_source}{stubs}}}\n"


def _format_constant(tensor: Tensor) -> str:
    """Return a C++ block that appends a copy of `tensor`, with its strides, to the model's constants."""
    storage_bytes = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).tolist()

    def format_array(values: Iterable[int]) -> str:
        return ",".join(map(str, [*values, 0]))  # A C++ array cannot be empty.

    return _CONSTANT_TEMPLATE.format(
        data=format_array(storage_bytes),
        sizes=format_array(tensor.shape),
        strides=format_array(tensor.stride()),
        ndim=tensor.ndim,
        offset=tensor.storage_offset(),
        dtype=str(tensor.dtype).removeprefix("torch."),
    )
