"""Calls to AWS. botocore blocks, so each runs in a thread, under short timeouts."""

import asyncio
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import botocore.session
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.parsers import ResponseParserError
from prometheus_client import Histogram

from nodetide.model.errors import UserError, quoted
from nodetide.providers.aws.settings import read_endpoints
from nodetide.providers.polled.cloud import Misconfigured
from nodetide.providers.protocol import ProviderError, Unavailable

Reply = dict[str, Any]

_THREADS = 4
_WRITES = ("autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup")
_DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
_BAD_CREDENTIALS = ("AuthFailure", "ExpiredToken", "InvalidClientTokenId", "SignatureDoesNotMatch")
_BUSY = (
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "ResourceContention",
    "ScalingActivityInProgress",
)
_PRICING_REGIONS = {"cn": "cn-northwest-1", "eu": "eu-central-1", "ap": "ap-south-1"}
_GIVE_CREDENTIALS = "give the pod a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class Aws:
    def __init__(self, cloud_config: str, environ: Mapping[str, str]) -> None:
        """Raises UserError."""
        self._session = botocore.session.Session()
        try:  # botocore does not read AWS_REGION, which is the one that charts set.
            self.region: str = environ.get("AWS_REGION") or self._session.get_config_variable("region")
        except BotoCoreError as error:
            raise UserError(f"cannot read the AWS configuration: {error}") from error
        if not self.region:
            raise UserError("--cloud-provider=aws needs a region; set AWS_REGION, or awsRegion in the chart")
        self._endpoints = read_endpoints(cloud_config, self.region)
        self._clients: dict[tuple[str, bool], Any] = {}
        self._creating = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, "aws")
        self.durations = Histogram(
            "cluster_autoscaler_aws_request_duration_seconds",
            "Time taken by calls to AWS.",
            ("endpoint", "status"),
            buckets=(0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 2, 5, 10, 20, 30, 60),
            registry=None,
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def call(self, action: str, **parameters: Any) -> Reply:
        """`action` is spelt as in an IAM policy. Raises ProviderError."""
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._threads, partial(self._send, action, parameters)
            )
        except ClientError as error:
            raise _failure(action, error.response) from error
        except NoCredentialsError as error:
            raise Misconfigured("there are no AWS credentials", _GIVE_CREDENTIALS) from error
        except (BotoCoreError, ResponseParserError) as error:
            raise Unavailable(f"AWS did not answer {action}: {quoted(str(error))}") from error

    async def pages(self, action: str, key: str, **parameters: Any) -> list[Reply]:
        found: list[Reply] = []
        while True:
            reply = await self.call(action, **parameters)
            found += reply.get(key, ())
            if not (token := reply.get("NextToken")) or token == parameters.get("NextToken"):
                return found
            parameters["NextToken"] = token

    def _send(self, action: str, parameters: Reply) -> Reply:
        service, _, operation = action.partition(":")
        send, status = getattr(self._client(service, action in _WRITES), xform_name(operation)), "error"
        began = time.monotonic()
        try:
            reply: Reply = send(**parameters)
            status = "success"
            return reply
        except ClientError as error:
            status = error.response.get("Error", {}).get("Code") or status
            raise
        finally:
            self.durations.labels(operation, status).observe(time.monotonic() - began)

    def _region_of(self, service: str) -> str:
        """Only a few regions serve prices, each for all regions of its partition."""
        if service != "pricing":
            return self.region
        return _PRICING_REGIONS.get(self.region.partition("-")[0], "us-east-1")

    def _client(self, service: str, writes: bool) -> Any:
        with self._creating:
            if (service, writes) not in self._clients:
                # A write that is sent again may apply twice.
                retries = {"mode": "standard", "total_max_attempts": 1 if writes else 3}
                endpoint = self._endpoints.get(service)
                self._clients[service, writes] = self._session.create_client(
                    service,
                    region_name=endpoint.signing_region if endpoint else self._region_of(service),
                    endpoint_url=endpoint.url if endpoint else None,
                    config=Config(connect_timeout=5, read_timeout=15, retries=retries),
                )
            return self._clients[service, writes]


def _failure(action: str, response: Reply) -> ProviderError:
    code, message = (response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
    if code in _DENIED:
        return Misconfigured(f"AWS denies {action}", "allow that action in the autoscaler's IAM policy")
    if code in _BAD_CREDENTIALS:
        return Misconfigured(f"AWS refuses the credentials: {code}", _GIVE_CREDENTIALS)
    if code in _BUSY:
        return Unavailable(f"AWS turned {action} away for now: {code}", may_apply=False)
    if response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500) >= 500:
        return Unavailable(f"AWS failed on {action}: {code}: {quoted(message)}")
    return ProviderError(f"AWS refused {action}: {code}: {quoted(message)}")
