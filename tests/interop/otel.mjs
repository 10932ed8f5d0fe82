// Takes one of the relay's OTLP requests, and the traceparent that a server was given. Prints what
// OpenTelemetry's own packages make of the same spans.
import { ROOT_CONTEXT, defaultTextMapGetter, trace } from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import * as conventions from "@opentelemetry/semantic-conventions/incubating";

const [{ resource, scopeSpans: [{ scope, spans }] }] = JSON.parse(process.argv[2]).resourceSpans;
const values = (list) => Object.fromEntries(list.map(({ key, value }) => [key, value.stringValue]));
const time = (text) => [Number(BigInt(text) / 1000000000n), Number(BigInt(text) % 1000000000n)];
const shared = { attributes: values(resource.attributes) };

const request = JsonTraceSerializer.serializeRequest(spans.map((span) => ({
  name: span.name,
  kind: span.kind - 1,
  spanContext: () => ({ traceId: span.traceId, spanId: span.spanId, traceFlags: 1 }),
  parentSpanContext: span.parentSpanId && { spanId: span.parentSpanId },
  startTime: time(span.startTimeUnixNano),
  endTime: time(span.endTimeUnixNano),
  attributes: values(span.attributes),
  status: span.status ?? { code: 0 },
  events: [],
  links: [],
  resource: shared,
  instrumentationScope: scope,
})));

console.log(JSON.stringify({
  request: JSON.parse(Buffer.from(request)),
  parent: trace.getSpanContext(new W3CTraceContextPropagator().extract(
    ROOT_CONTEXT, { traceparent: process.argv[3] }, defaultTextMapGetter)),
  names: Object.keys(conventions).filter((key) => key.startsWith("ATTR_")).map((key) => conventions[key]),
}));
