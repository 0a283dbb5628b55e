"""ElevenLabs' protocol."""
