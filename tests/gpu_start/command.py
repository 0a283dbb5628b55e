"""`chatterbox-omni`, with vLLM-Omni's lock on the stand-in card kept apart from those of this machine's engines."""

import os
import sys

from vllm_omni_chatterbox.cli.main import main
from vllm_omni_chatterbox.engines.omni import patches

run_vllm_command = patches.run_vllm_command


def with_own_lock(arguments):
    from vllm_omni.engine.stage_init_utils import device_init_lock_path

    device_init_lock_path.__defaults__ = (os.path.dirname(os.environ["STAND_IN_CARD"]),)
    run_vllm_command(arguments)


if __name__ == "__main__":
    patches.run_vllm_command = with_own_lock
    sys.exit(main())
