"""Keeps the price list current. One that cannot be read leaves the last good prices in use."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from nodetide.control.settings import LoopSettings
from nodetide.kube.client import ApiClient
from nodetide.kube.codec import JsonCodec
from nodetide.kube.files.prices import parse_price_list, read_price_file, text_in_config_map
from nodetide.kube.informer import Informer
from nodetide.kube.resources import CONFIG_MAPS
from nodetide.model.errors import UserError
from nodetide.model.prices import PriceList


class PriceFeed:
    def __init__(self, client: ApiClient, settings: LoopSettings) -> None:
        self.prices = PriceList()
        self.revision = 0
        self._settings = settings
        self._source = settings.price_file or f"ConfigMap {settings.namespace}/{settings.price_config_map}"
        self._text: str | None = None
        self._tried = asyncio.Event()
        self._changed = asyncio.Event()
        self._informer = Informer(
            client,
            CONFIG_MAPS,
            JsonCodec(text_in_config_map),
            lambda key, old, new: self._changed.set(),
            self._changed.set,
            namespace=settings.namespace,
            params={"fieldSelector": f"metadata.name={settings.price_config_map}"},
        )

    async def run(self) -> None:
        if self._settings.price_file:
            while True:
                await self._load(lambda: read_price_file(self._settings.price_file))
                await asyncio.sleep(self._settings.scan_interval)
        if self._settings.price_config_map:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._informer.run())
                await self._informer.tried.wait()
                while True:
                    self._changed.clear()
                    await self._load(self._config_map_text)
                    await self._changed.wait()
        self._tried.set()

    async def synced(self) -> None:
        await self._tried.wait()

    def _config_map_text(self) -> str:
        for text in list(self._informer.items.values()):
            return text
        cause = f"it cannot be read: {self._informer.error}" if self._informer.error else "it does not exist"
        raise UserError(f"{self._source}: {cause}; see --price-config-map")

    async def _load(self, read: Callable[[], str]) -> None:
        prices = self.prices
        try:
            if (text := await asyncio.to_thread(read)) != self._text:
                prices, self._text = await asyncio.to_thread(parse_price_list, text, self._source), text
        except UserError as error:
            kept = "the last good prices stay in use: " if prices.prices else ""
            prices, self._text = replace(prices, faults=(f"{kept}{error}",)), None
        self.revision += prices != self.prices
        self.prices = prices
        self._tried.set()
