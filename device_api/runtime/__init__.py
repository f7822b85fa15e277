"""The device runtime (XRE). Each function returns 0 or a negated `XPUError_t`, then any out-parameters."""
