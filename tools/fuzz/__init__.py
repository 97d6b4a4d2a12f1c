"""A differential fuzzer for the fixes, without their proof."""
