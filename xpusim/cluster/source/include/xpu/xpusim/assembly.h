// A function for each mnemonic of inline assembly. A register takes any type of its size.
#pragma once
#pragma GCC system_header

#include "xpu/xpusim/atomics.h"
#include "xpu/xpusim/vectors.h"

namespace xpusim_asm {

template <typename Word>
__device__ void loada_w(Word& value, const volatile void* pointer) {
  value = __builtin_bit_cast(Word, SM2REG_atomic(static_cast<const volatile int*>(pointer)));
}

template <typename Flag, typename Word>
__device__ void storea_w(Flag& failed, Word value, volatile void* pointer) {
  failed = REG2SM_atomic(static_cast<volatile int*>(pointer), __builtin_bit_cast(int, value));
}

#define XPUSIM_CONVERSION(mnemonic, value)        \
  template <typename Result, typename Source>     \
  __device__ void mnemonic(Result& result, Source source) { \
    result = (Result)value;                       \
  }

XPUSIM_CONVERSION(vfix2float_rn, vfix2float((int32x16_t)source))
XPUSIM_CONVERSION(vfloat2fix_rz, xpusim_truncate((float32x16_t)source))
XPUSIM_CONVERSION(vfloat2fix8_ll_rn, xpusim_to_int8_ll((int8x64_t)result, (float32x16_t)source))
XPUSIM_CONVERSION(vfloat2fix8_lh_rn, xpusim_to_int8_lh((int8x64_t)result, (float32x16_t)source))
XPUSIM_CONVERSION(vfloat2fix8_hl_rn, xpusim_to_int8_hl((int8x64_t)result, (float32x16_t)source))
XPUSIM_CONVERSION(vfloat2fix8_hh_rn, xpusim_to_int8_hh((int8x64_t)result, (float32x16_t)source))

template <typename Vector>
__device__ void vstore_mz(Vector vector, void* pointer) {
  vstore_lm_int32x16(pointer, (int32x16_t)vector);
}

template <typename Vector>
__device__ void vstore_mask16_mz(Vector vector, void* pointer) {
  vstore_mz(vector, pointer);
}

}  // namespace xpusim_asm
