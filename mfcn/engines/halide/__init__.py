"""The engine `halide`: 3×3 convolutions by Winograd's method, which needs a quarter of the multiplies."""
