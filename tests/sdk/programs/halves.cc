#include "xpu/xdnn.h"

static_assert(sizeof(float16) == 2 && sizeof(bfloat16) == 2 && std::is_trivial<float16>::value, "plain two-byte data");

extern "C" {
void to_float16(const float* from, float16* to, int count) { std::copy(from, from + count, to); }
void from_float16(const float16* from, float* to, int count) { std::copy(from, from + count, to); }
void to_bfloat16(const float* from, bfloat16* to, int count) { std::copy(from, from + count, to); }
void to_tfloat32(const float* from, tfloat32* to, int count) { std::copy(from, from + count, to); }
void from_bfloat16(const bfloat16* from, float* to, int count) { std::copy(from, from + count, to); }
}
