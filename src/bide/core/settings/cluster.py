"""The settings under `cluster`."""

from typing import Annotated

from bide.core.settings.table import Positive, Table, Text, Texts, key


class TemporalSettings(Table, frozen=True):
    address: Annotated[Text, key("The Temporal server, as HOST:PORT.")] = "localhost:7233"
    namespace: Annotated[Text, key("Its namespace.")] = "default"
    tls: Annotated[bool, key("Connect with TLS. Any of the keys below implies it.")] = False
    ca_file: Annotated[Text | None, key("The CA that signed the server's certificate, if not a public one.")] = None
    cert_file: Annotated[Text | None, key("This machine's certificate, for mutual TLS.")] = None
    key_file: Annotated[Text | None, key("That certificate's private key.")] = None
    server_name: Annotated[Text | None, key("The name in the server's certificate, if not its host.")] = None
    api_key_file: Annotated[Text | None, key("A file that holds an API key.")] = None


class ClusterSettings(Table, frozen=True):
    database: Annotated[Text | None, key("A PostgreSQL URL. Setting it makes this machine part of a cluster.")] = None
    key_file: Annotated[Text | None, key("The sealing key that all machines share.")] = None
    machine: Annotated[Text | None, key("This machine's name in the cluster; by default its host name.")] = None
    gone_after_sec: Annotated[
        Positive, key("Seconds of silence after which a machine counts as gone.", clamp=(4, 86_400))
    ] = 60
    shared_loopback: Annotated[
        Texts, key("Loopback addresses, as HOST:PORT, that lead to the same service on every machine.")
    ] = ()
    temporal: Annotated[TemporalSettings, key("The server that times the cluster's jobs.")] = TemporalSettings()
