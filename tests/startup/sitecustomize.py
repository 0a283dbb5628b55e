"""For the processes that tests start with vLLM's own commands. Their imports make millions of objects that stay."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
