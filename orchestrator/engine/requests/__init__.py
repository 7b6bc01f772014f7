"""The parts of one request to a model: its attempts, and their deadline. `work/model_calls.py` drives them."""
