"""Where reading a model stops. Each limit is far above what exporters produce."""

MAX_NODES = 1_000_000
MAX_NESTING = 30
"""Subgraphs within subgraphs. Protobuf itself gives up a little above this."""
MAX_PROTOBUF_BYTES = 2**31 - 1
