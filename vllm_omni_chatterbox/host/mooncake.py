"""vLLM-Omni's Mooncake connector, fitted to many small chunks."""

import os
from typing import Any

from vllm_omni.distributed.omni_connectors.connectors.mooncake_store_connector import MooncakeStoreConnector

from vllm_omni_chatterbox.host.patches import MooncakeHooks


class MooncakeChunkConnector(MooncakeHooks, MooncakeStoreConnector):
    def __init__(self, config: dict[str, Any]) -> None:
        self.stage_id = config.get("stage_id", -1)  # vLLM-Omni's chunk transfer reads it, and its connector lacks it
        super().__init__(config)

    def join_store(self) -> None:
        """Without the soft pin that the base class asks for."""
        from mooncake.store import MooncakeDistributedStore, ReplicateConfig

        os.environ.setdefault("MC_TCP_BIND_ADDRESS", self.host)  # or it names the first network card to its peers
        self.store, self.pin = MooncakeDistributedStore(), ReplicateConfig()
        if self.store.setup(self.host, self.metadata, self.segment, self.localbuf, self.proto, self.rdma, self.master):
            raise ConnectionError(f"cannot join the Mooncake store at {self.master}; is mooncake_master running?")

    def get(self, from_stage: str, to_stage: str, get_key: str, metadata: Any = None) -> Any:
        """The base class waits a second for a chunk that is not there yet, on the one thread that all streams share."""
        key = self.store_key(get_key, from_stage, to_stage)
        if self.store is None or self.store.is_exist(key) != 1:
            return None
        if (result := super().get(from_stage, to_stage, get_key, metadata)) is not None:
            self.store.remove(key, force=True)  # a first chunk holds the voice, which should not linger
        return result
