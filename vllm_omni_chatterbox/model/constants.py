"""Rates and ids that every Chatterbox variant shares."""

SAMPLE_RATE = 24_000
ANALYSIS_SAMPLE_RATE = 16_000  # what the speech tokenizer and both speaker encoders hear

MEL_BANDS = 80
SAMPLES_PER_FRAME = 480
FRAMES_PER_TOKEN = 2
SAMPLES_PER_TOKEN = SAMPLES_PER_FRAME * FRAMES_PER_TOKEN
TOKENS_PER_SECOND = SAMPLE_RATE // SAMPLES_PER_TOKEN

AUDIO_TOKENS = 6561  # ids below this are sound
START_OF_SPEECH = 6561
END_OF_SPEECH = 6562
SILENCE_TOKEN = 4299

LOOKAHEAD_TOKENS = 3
SPEAKER_SIZE = 256
XVECTOR_SIZE = 192
PERCEIVER_QUERIES = 32
HEAD_SIZE = 64

# Rows of the learned position tables.
TEXT_POSITIONS = 2050
SPEECH_POSITIONS = 4100
GPT2_POSITIONS = 8196

# As Transformers' configs name them.
NORM_EPSILON = 1e-5
LLAMA_ROPE = {
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
