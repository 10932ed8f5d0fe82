"""An OTLP/HTTP collector."""
from .remote import WebServer
from .system import DEADLINE


class Collector(WebServer):
    status = 200

    def behave(self, visit):
        visit.reply(self.status if visit.route == "/v1/traces" else 404, "{}")

    @property
    def spans(self):
        """Each with its attributes as "values"."""
        return [{**span,
                 "values": {a["key"]: a["value"]["stringValue"] for a in span["attributes"]}}
                for heard in self.log for resource in heard.message["resourceSpans"]
                for scope in resource["scopeSpans"] for span in scope["spans"]]

    def span(self, name):
        def find():
            return next((span for span in self.spans if span["name"] == name), None)

        with self.changed:
            assert self.changed.wait_for(find, DEADLINE), name
        return find()
