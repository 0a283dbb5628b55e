"""vLLM-Omni's Mooncake connector, fitted to many small chunks."""

import os
import socket
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Any

import psutil
from vllm_omni.distributed.omni_connectors.connectors.mooncake_store_connector import MooncakeStoreConnector

from vllm_omni_chatterbox.engines.omni.patches import MooncakeHooks


class MooncakeChunkConnector(MooncakeHooks, MooncakeStoreConnector):
    rest_seconds = 0.005  # between two looks for chunks

    def __init__(self, config: dict[str, Any]) -> None:
        self.stage_id = config.get("stage_id", -1)  # vLLM-Omni's chunk transfer reads it, and its connector lacks it
        super().__init__(config)

    def join_store(self) -> None:
        """Without the soft pin that the base class asks for."""
        from mooncake.store import MooncakeDistributedStore, ReplicateConfig

        card, before = _card_with(self.host), _open_to_all()
        os.environ.setdefault("MC_TCP_BIND_ADDRESS", self.host)  # or it names the first network card to its peers
        self.store, self.pin = MooncakeDistributedStore(), ReplicateConfig()
        if self.store.setup(self.host, self.metadata, self.segment, self.localbuf, self.proto, self.rdma, self.master):
            raise ConnectionError(f"cannot join the Mooncake store at {self.master}; is mooncake_master running?")
        for descriptor in _open_to_all() - before:  # it listens on every card, and has no setting for that
            with socket.socket(fileno=os.dup(descriptor)) as listener:
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, card.encode())

    def arrived(self, keys: Sequence[str]) -> list[str]:
        """Those of the talker's chunks that are in the store, in one round trip."""
        found = self.store.batch_is_exist([self.store_key(key, "0", "1") for key in keys])
        return [key for key, count in zip(keys, found, strict=True) if count == 1]

    def get(self, from_stage: str, to_stage: str, get_key: str, metadata: Any = None) -> Any:
        """The base class waits a second for a chunk that is not there yet, on the one thread that all streams share."""
        key = self.store_key(get_key, from_stage, to_stage)
        if self.store is None or self.store.is_exist(key) != 1:
            return None
        if (result := super().get(from_stage, to_stage, get_key, metadata)) is not None:
            self.store.remove(key, force=True)  # a first chunk holds the voice, which should not linger
        return result


def _card_with(host: str) -> str:
    """The name of the network interface that has this address."""
    wanted = {address[0] for *_, address in socket.getaddrinfo(host, None)}
    for card, addresses in psutil.net_if_addrs().items():
        if any(each.address in wanted for each in addresses):
            return card.partition(":")[0]  # eth0:1 is a further address of eth0
    raise ValueError(f"{host} is no address of this machine; set THIS_HOST to the one that the other machines reach")


def _open_to_all() -> set[int]:
    """The descriptors of this process's sockets that listen on every address."""
    listeners = [each for each in psutil.Process().net_connections("tcp") if each.status == psutil.CONN_LISTEN]
    return {each.fd for each in listeners if ip_address(each.laddr.ip).is_unspecified}
