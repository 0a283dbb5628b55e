"""The rates and scales of Chatterbox's audio."""

SAMPLE_RATE = 24000
FRAME_SAMPLES = 480  # one mel frame, 20 ms
TOKEN_SAMPLES = 960  # one speech token, 40 ms
MEL_MEAN, MEL_SCALE = -5.5, 2.0  # what brings the teacher's log mel near zero mean and unit spread
