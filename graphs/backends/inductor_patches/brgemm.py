"""An operator that compiles to calls of brgemm, oneDNN's matmul microkernel, through private interfaces of torch.

A full oneDNN matmul spends tens of microseconds on planning in each call. The microkernel has no such overhead, but it
is single-threaded and cannot transpose, so `cpu/matmul_tiling.py` lays out its operands. On Zen 3, a 64-wide SAC
update takes 170 µs instead of 186 µs with torch's default library, and a 256-wide one about as long as with it.
Unlike that library, it gives the same bits on any number of threads, so `serial_switch` can apply to it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from graphs.backends import tiers
from graphs.backends.inductor_patches import serial_switch

_TORCH_VERSIONS = ("2.11", "2.16")
_DECLARATION_TEMPLATE = """
namespace c10 {{ struct BFloat16; }}
namespace at::native::cpublas {{
void brgemm(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, bool, const {c_type}*, const {c_type}*, float*, bool);
}}"""
"""Declares the microkernel directly, because including its header would add a second to every build."""

_CALL_TEMPLATE = """
for (int shard = 0; shard < {shard_count}; shard++) for (int panel = 0; panel < {panel_count}; panel++)
    at::native::cpublas::brgemm({sizes}, false, (const {c_type}*)({left}), (const {c_type}*)({right}),
        (float*)({output}), {is_packed});"""


def is_available() -> bool:
    """Return whether the microkernel can be used, which needs the tuned tier, oneDNN and AVX2."""
    return tiers.is_tuned_on(_TORCH_VERSIONS) and torch.backends.mkldnn.is_available() and _has_capability("avx2")


def supports_bfloat16() -> bool:
    """Return whether the microkernel can be used for bfloat16. With AMX it cannot, because it expects other layouts."""
    if not is_available() or not torch.backends.mkldnn.enabled or not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    return _has_capability("avx512_bf16") and not _has_capability("amx_bf16")


def get_vector_width() -> int:
    """Return the number of float32 values in one of the microkernel's vector registers."""
    return 16 if _has_capability("avx512_f") else 8


def _has_capability(name: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(name))


@functools.cache
def get_tiled_matmul_operator() -> Callable[[Tensor, Tensor, int], Tensor]:
    """Return the operator `tiled_matmul(left, right, threads)`, which is registered with Inductor on first use.

    It multiplies `left`, (shards, rows, inner), by `right`, (shards or 1, panels, inner, panel_width), and returns
    float32 (shards, rows, panels, panel_width). If `left` is bfloat16, `right` is packed: each 4-byte element holds two
    bfloat16 values that are adjacent along the inner dimension, which halves that dimension.
    """
    from torch._inductor import ir, lowering

    @torch.library.custom_op("skillwire::tiled_matmul", mutates_args=())
    def tiled_matmul(left: Tensor, right: Tensor, threads: int) -> Tensor:
        """Compute the result in eager torch. Compiled code calls the microkernel instead."""
        unpacked_columns = right.mT.reshape(-1).view(left.dtype).view(*right.mT.shape[:-1], -1)
        return torch.einsum("sri,spwi->srpw", left.float(), unpacked_columns.float()).contiguous()

    @tiled_matmul.register_fake
    def make_fake_output(left: Tensor, right: Tensor, threads: int) -> Tensor:
        return left.new_empty(*left.shape[:2], right.shape[1], right.shape[3], dtype=torch.float32)

    class TiledMatmul(ir.ExternKernelOut):
        def codegen(self, wrapper: Any) -> None:
            left, right = self.inputs
            _write_call(wrapper, self, left, right, threads=self.constant_args[0])

    @lowering.register_lowering(torch.ops.skillwire.tiled_matmul.default, type_promotion_kind=None)
    def lower_tiled_matmul(left: Any, right: Any, threads: int) -> Any:
        operands = [TiledMatmul.require_contiguous(TiledMatmul.realize_input(operand)) for operand in (left, right)]
        output_shape = [*left.get_size()[:2], right.get_size()[1], right.get_size()[3]]
        layout = ir.FixedLayout(left.get_device(), torch.float32, output_shape)
        return ir.TensorBox.create(TiledMatmul(layout, operands, (threads,)))

    return tiled_matmul


def _write_call(wrapper: Any, output: Any, left: Any, right: Any, threads: int) -> None:
    """Append to the C++ `wrapper` a loop that calls the microkernel once for each shard and panel."""
    shard_count, row_count, inner_size = left.get_size()
    _, panel_count, panel_height, panel_width = right.get_size()
    is_packed = left.get_dtype() is torch.bfloat16
    c_type = "c10::BFloat16" if is_packed else "float"
    for declaration in (_DECLARATION_TEMPLATE.format(c_type=c_type), serial_switch.DECLARATION):
        if declaration not in wrapper.header.getvalue():
            wrapper.header.splice(declaration)
    if threads > 1:
        wrapper.writeline(f"#pragma omp parallel for collapse(2) num_threads({threads}) {serial_switch.IF_CLAUSE}")
    # M, N and K, then the leading dimensions of `left`, `right` and `output`.
    sizes = (row_count, panel_width, inner_size, inner_size, panel_width, panel_count * panel_width)
    call = _CALL_TEMPLATE.format(
        shard_count=shard_count,
        panel_count=panel_count,
        sizes=", ".join(map(str, sizes)),
        c_type=c_type,
        left=_format_tile_address(left, panel_stride=0),
        right=_format_tile_address(right, panel_stride=panel_height * panel_width),
        output=_format_tile_address(output, panel_stride=panel_width),
        is_packed=int(is_packed),
    )
    wrapper.writelines(call.strip().splitlines())


def _format_tile_address(buffer: Any, panel_stride: int) -> str:
    """Return the C++ expression for the address in `buffer` of the tile at the loop indices `shard` and `panel`."""
    layout = buffer.get_layout()
    shard_stride = layout.stride[0] if layout.size[0] > 1 else 0
    element_offset = f"{layout.offset} + shard * {shard_stride}L + panel * {panel_stride}L"
    return f"(char*){buffer.get_name()}.data_ptr() + ({element_offset}) * {layout.dtype.itemsize}"
