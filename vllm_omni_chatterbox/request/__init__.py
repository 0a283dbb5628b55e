"""What one request is made of: options, seeds, the loaded model, and the prompt that carries them."""
