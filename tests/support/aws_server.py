"""moto's server on loopback, behind a proxy that counts calls and injects what moto lacks."""

import asyncio
import logging
import os
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs

import aiohttp
import botocore.session
from aiohttp import web

from nodetide.sandbox.control_plane import LOOPBACK

REGION = "eu-west-1"
ZONE = f"{REGION}a"
ENABLED = "k8s.io/cluster-autoscaler/enabled"
DISCOVERY = f"--node-group-auto-discovery=asg:tag={ENABLED}"
WRITES = ("SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup")


def error(code, status=400):
    body = f"<ErrorResponse><Error><Code>{code}</Code><Message>no</Message></Error></ErrorResponse>"
    return web.Response(status=status, text=body)


def machines_of(group):
    return sorted(f"aws:///{each['AvailabilityZone']}/{each['InstanceId']}" for each in group["Instances"])


@cache
def _session():
    """A session keeps the service models, which are slow to load."""
    return botocore.session.Session()


class AwsServer:
    def __init__(self, moto_url):
        self.calls = Counter()
        self.faults = defaultdict(list)
        """By action: coroutine functions that each get a way to forward one call, and return its reply."""
        self.after_write = lambda: asyncio.sleep(0)
        self.turn = asyncio.Lock()
        """moto is not safe for calls that overlap."""
        self._moto_url = moto_url
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        self.asg, self.ec2, self.eks = (
            _session().create_client(name, REGION, endpoint_url=moto_url, **keys)
            for name in ("autoscaling", "ec2", "eks")
        )

    def add_group(
        self, name, size=0, min_size=0, max_size=10, *, instance_type="m5.xlarge", tags=None, **fields
    ):
        data = {"InstanceType": instance_type, "ImageId": "ami-12c6146b"}
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        launched = {"LaunchTemplate": {"LaunchTemplateName": name, "Version": "$Latest"}}
        own = fields.keys() & {"MixedInstancesPolicy", "LaunchConfigurationName"}
        self.asg.create_auto_scaling_group(
            AutoScalingGroupName=name,
            MinSize=min_size,
            MaxSize=max_size,
            DesiredCapacity=size,
            Tags=[
                {"Key": key, "Value": value}
                for key, value in ({ENABLED: "true"} if tags is None else tags).items()
            ],
            **{"AvailabilityZones": [ZONE]} | ({} if own else launched) | fields,
        )

    def group(self, name):
        return self.asg.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"][0]

    def machines(self, name):
        return machines_of(self.group(name))

    def answer(self, action, reply, times=1):
        """`reply` makes the response."""

        async def fault(forward):
            return reply()

        self.faults[action] += [fault] * times

    def lose_reply(self, action):
        async def fault(forward):
            await forward()
            return error("InternalFailure", 500)

        self.faults[action].append(fault)

    async def proxy(self, request):
        body = await request.read()
        named = request.headers.get("X-Amz-Target", "DescribeNodegroup").rpartition(".")[2]
        action = parse_qs(body.decode()).get("Action", [named])[0]

        async def forward():
            async with (
                self.turn,
                aiohttp.ClientSession() as http,
                http.request(
                    request.method, self._moto_url + request.path_qs, data=body, headers=request.headers
                ) as reply,
            ):
                content = await reply.read()
                if action in WRITES:
                    await self.after_write()
                return web.Response(status=reply.status, body=content, content_type=reply.content_type)

        self.calls[action] += 1
        return await (self.faults[action].pop(0)(forward) if self.faults[action] else forward())


@asynccontextmanager
async def serving_aws(monkeypatch):
    """From here on, this process and its children can reach no AWS but this one."""
    for name in [each for each in os.environ if each.startswith("AWS_") or each.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    environment = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull)
    environment |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": REGION}
    # moto's own images take seconds to load at each reset.
    environment["MOTO_AMIS_PATH"] = str(Path(__file__).with_name("aws_images.json"))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    from moto.moto_api._internal.models import moto_api_backend  # Other tests need not wait for moto.
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto_api_backend.reset()
    moto = ThreadedMotoServer(LOOPBACK, 0, verbose=False)
    await asyncio.to_thread(moto.start)
    server = AwsServer(f"http://{LOOPBACK}:{moto.get_host_and_port()[1]}")
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", server.proxy)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{runner.addresses[0][1]}")
        yield server
    finally:
        await runner.cleanup()
        moto.stop()
