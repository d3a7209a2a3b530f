"""gRPC and protobuf, which are loaded only when a flag asks for them."""
