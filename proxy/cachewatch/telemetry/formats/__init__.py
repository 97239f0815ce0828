"""One module for each way of describing a call. `registry.py` lists them."""
