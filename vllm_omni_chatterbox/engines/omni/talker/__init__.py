"""The talker as vLLM runs it: its model, scheduler and model runner."""
