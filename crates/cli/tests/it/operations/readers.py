"""Reads requests as real receivers do. Each line of input has `headers` and a `body` in base64."""

import base64
import json
import sys

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from standardwebhooks import Webhook


def traces(body: bytes) -> object:
    request = ExportTraceServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        sys.exit("a field is not in the protocol")
    return MessageToDict(request)


for line in sys.stdin:
    sent = json.loads(line)
    body = base64.b64decode(sent["body"])
    print(json.dumps(traces(body) if sys.argv[1] == "otlp" else Webhook(sys.argv[1]).verify(body, sent["headers"])))
