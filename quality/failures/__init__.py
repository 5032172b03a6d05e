"""Groups failing cases into a short list of failure modes."""
