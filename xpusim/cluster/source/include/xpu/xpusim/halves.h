// The two-byte float types. They hold their bits as an integer, so they are passed like those of xdnn.h.
#pragma once
#pragma GCC system_header

#define XPUSIM_ON_BOTH_SIDES inline __attribute__((device, host))

namespace xpusim_halves {

struct Ieee {
  static XPUSIM_ON_BOTH_SIDES float widen(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
  static XPUSIM_ON_BOTH_SIDES unsigned short narrow(float value) {
    return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
  }
};

struct Brain {
  static XPUSIM_ON_BOTH_SIDES float widen(unsigned short bits) {
    return __builtin_bit_cast(float, static_cast<unsigned>(bits) << 16);
  }
  static XPUSIM_ON_BOTH_SIDES unsigned short narrow(float value) {
    unsigned bits = __builtin_bit_cast(unsigned, value);
    return (value != value ? bits | 1 << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace xpusim_halves

// Arithmetic is that of float. Any further members follow.
#define XPUSIM_HALF_TYPE(name, Format, ...)                                                        \
  struct name {                                                                                    \
    unsigned short val;                                                                            \
    name() = default;                                                                              \
    XPUSIM_ON_BOTH_SIDES name(float value) : val(xpusim_halves::Format::narrow(value)) {}          \
    XPUSIM_ON_BOTH_SIDES operator float() const { return xpusim_halves::Format::widen(val); }      \
    XPUSIM_ON_BOTH_SIDES name& operator+=(float other) { return *this = float(*this) + other; }    \
    XPUSIM_ON_BOTH_SIDES name& operator-=(float other) { return *this = float(*this) - other; }    \
    XPUSIM_ON_BOTH_SIDES name& operator*=(float other) { return *this = float(*this) * other; }    \
    XPUSIM_ON_BOTH_SIDES name& operator/=(float other) { return *this = float(*this) / other; }    \
    __VA_ARGS__                                                                                           \
  };
