"""The server's prices for the next hour. Both calls are optional."""

import time
from contextlib import suppress

from nodetide.kube.pacing import loop_time
from nodetide.model.frozen import FrozenMap
from nodetide.model.pod import Pod, PodShape
from nodetide.model.prices import parse_price
from nodetide.model.quantity import CPU, GPU_RESOURCES, MEMORY
from nodetide.providers.externalgrpc import messages_pb2 as wire
from nodetide.providers.externalgrpc.channel import Channel, Unimplemented
from nodetide.providers.polled.cloud import Problem, Template
from nodetide.providers.protocol import ProviderError
from nodetide.rpc.encoding import pod_outline

_HOUR = 3600
_UNITS = {CPU: 1000, MEMORY: 2**30, GPU_RESOURCES[0]: 1}


class Pricing:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unimplemented_until = 0.0
        self._rates: dict[str, float] = {}
        self._rates_until = 0.0

    async def of_node(self, group_id: str, template: Template) -> float | Problem | None:
        if loop_time() < self._unimplemented_until:
            return None
        node = wire.NodeRef(name=f"template-node-for-{group_id}", labels=template.labels)
        try:
            request = wire.NodePriceRequest(node=node, **_next_hour())
            price = (await self._channel.call("PricingNodePrice", request, wire.Price)).price
            return parse_price(str(price))
        except Unimplemented:
            self._unimplemented_until = loop_time() + _HOUR
            return None
        except ValueError:
            cause = f"the server's price for it is {price}, and is ignored"
        except ProviderError as error:
            cause = f"the server gives no price for it: {error}"
        return Problem(cause, "see the server's log, or give the price in a price list", is_fault=False)

    async def rates(self) -> dict[str, float]:
        """Asks about a pod with one unit of each resource, so that no real pod costs a call."""
        if loop_time() >= max(self._rates_until, self._unimplemented_until):
            self._rates_until = loop_time() + _HOUR
            for name, unit in _UNITS.items():
                pod = pod_outline(Pod("sample", PodShape(requests=FrozenMap({name: unit}))))
                request = wire.PodPriceRequest(old_pod=pod, pod=pod, **_next_hour())
                with suppress(ProviderError, ValueError):
                    price = (await self._channel.call("PricingPodPrice", request, wire.Price)).price
                    self._rates[name] = parse_price(str(price)) / unit
        return dict(self._rates)


def _next_hour() -> dict[str, wire.Timestamp]:
    now = int(time.time())
    start, end = wire.Timestamp(seconds=now), wire.Timestamp(seconds=now + _HOUR)
    return {"old_start": start, "start": start, "old_end": end, "end": end}
