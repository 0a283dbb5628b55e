"""Speech tokens to samples: the flow, the vocoder and the watermark."""
