"""Connects to Temporal."""

import asyncio
import logging
import re
from functools import cache

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from bide.cluster.config import Config
from bide.core.errors import BideError, Refusal

_CONNECT_SECONDS = 10.0


class TemporalError(BideError):
    pass


@cache
def _runtime() -> Runtime:
    """The library would log every retry, in colour. The driver logs each outage once."""
    logging.getLogger("temporalio").setLevel(logging.WARNING)
    return Runtime(telemetry=TelemetryConfig(logging=None))


class Temporal:
    def __init__(self, config: Config) -> None:
        self._settings = settings = config.settings.temporal
        self._identity = config.machine

        def read(name: str | None, setting: str) -> bytes | None:
            return config.read(name, f"cluster.temporal.{setting}") if name else None

        if bool(settings.cert_file) != bool(settings.key_file):
            raise Refusal("cluster.temporal.certFile and keyFile go together. Set both, or neither.")
        api_key = read(settings.api_key_file, "apiKeyFile")
        self._api_key = api_key.decode(errors="replace").strip() if api_key else None
        tls = TLSConfig(
            server_root_ca_cert=read(settings.ca_file, "caFile"),
            domain=settings.server_name,
            client_cert=read(settings.cert_file, "certFile"),
            client_private_key=read(settings.key_file, "keyFile"),
        )
        self._tls = tls if settings.tls or api_key or tls != TLSConfig() else None

    def __str__(self) -> str:
        return f"Temporal at {self._settings.address}"

    async def connect(self) -> Client:
        settings = self._settings
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                client = await Client.connect(
                    settings.address,
                    namespace=settings.namespace,
                    tls=self._tls or False,
                    api_key=self._api_key,
                    identity=self._identity,
                    runtime=_runtime(),
                )
                await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=settings.namespace))
        except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
            if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
                raise TemporalError(f"{self} has no namespace {settings.namespace}. Create it.") from None
            raise TemporalError(self.trouble(error)) from None
        return client

    def trouble(self, error: BaseException) -> str:
        # The library nests its causes in Rust's notation, and the innermost says the most.
        text = str(error)
        quoted = re.findall(r'message: "([^"]+)"|error: (\w+\(\w+\))', text)
        cause = "".join(quoted[-1]) if quoted else text or "no answer"
        return f"cannot reach {self}: {' '.join(cause.split())[:300]}. Jobs are kept, and wait for it."
