"""What a polled cloud adds to the chaos run: calls whose outcome is unknown, and the rule against repeats."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager

from nodetide.report.status import WRITES_KEY
from nodetide.sandbox.simulation.objects import dig
from tests.chaos.faults import OF_CLUSTER_API, PATIENCE, Faults
from tests.chaos.judge import Judge


class CloudFaults(Faults):
    unused_steps = OF_CLUSTER_API

    async def cloud_reply_lost(self):
        async def fault(apply, fail):
            await apply()
            return await fail()

        return await self._strike(self._cluster.cloud.writes, fault)

    async def cloud_reply_late(self):
        """At times it is later than the deadline of a gRPC call."""

        async def fault(apply, fail):
            reply = await apply()
            await asyncio.sleep(self._random.uniform(1, 8))
            return reply

        return await self._strike(self._cluster.cloud.writes, fault)

    async def cloud_write_applied_late(self):
        async with self._write_held() as is_held:
            await asyncio.sleep(self._random.uniform(1, 10) * is_held)
        return is_held

    async def leader_killed_and_its_cloud_write_late(self):
        async with self._write_held() as is_held:
            for leader in [each for each in self._replicas if is_held and each.has_led]:
                leader.send(signal.SIGKILL)
                await self._succession(leader)
        return is_held

    async def cloud_write_throttled(self):
        return await self._strike(self._cluster.cloud.writes, lambda apply, fail: fail(throttled=True))

    async def cloud_read_failed(self):
        return await self._strike(self._cluster.cloud.reads, lambda apply, fail: fail())

    @asynccontextmanager
    async def _write_held(self):
        """The call fails at once, and applies when the block ends."""
        held = []

        async def fault(apply, fail):
            held.append(apply)
            return await fail()

        yield await self._strike(self._cluster.cloud.writes, fault)
        for apply in held:
            await apply()

    async def _strike(self, methods, fault):
        """Gives the next call of one of the methods to `fault`, if it comes soon."""
        cloud, struck = self._cluster.cloud, asyncio.get_running_loop().create_future()

        def noted(apply, fail):
            struck.set_result(None)
            return fault(apply, fail)

        waiting = cloud.server.faults[self._random.choice(methods)]
        waiting.append(adapter := cloud.adapted(noted))
        await asyncio.wait([struck], timeout=PATIENCE)
        if adapter in waiting:
            waiting.remove(adapter)
        return struck.done()


class CloudJudge(Judge):
    def violations(self):
        return [*super().violations(), *self._of_resizings()]

    def tally(self):
        counts = super().tally()
        counts["raises applied"] = sum(each.after > each.before for each in self._cluster.resizings)
        return counts

    def _of_resizings(self):
        """A repeated raise finds another target than the one that its sender saw, and recorded."""
        unused = self._recorded()
        for each in self._cluster.resizings:
            lowest, highest = self._bounds[each.name]
            if not lowest <= each.after <= highest:
                yield f"group out of bounds: {each.name} was set to {each.after}"
            if each.after < each.before:
                continue
            wanted = each.group_id, each.before, each.after
            if found := [key for key, at in unused.items() if key[:3] == wanted and at <= each.time]:
                del unused[found[-1]]
            else:
                yield f"raise made twice, or never recorded: {each.name} from {each.before} to {each.after}"

    def _recorded(self):
        """When each write was first saved, by its group, both targets and its expiry."""
        found = {}
        for entry in self._writes():
            if entry.status < 300 and (text := dig(entry.body, "data", WRITES_KEY)):
                for each in json.loads(text).get("writes", ()):
                    key = each["group"], each["before"], each["target"], each["until"]
                    found.setdefault(key, entry.time.timestamp())
        return found
