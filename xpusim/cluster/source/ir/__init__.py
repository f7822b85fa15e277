"""As much of LLVM's IR as device code needs: small objects, and how to read, build and print them."""
