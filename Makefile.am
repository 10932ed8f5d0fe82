AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(builddir) $(JSON_C_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(CRYPTO_CFLAGS) $(CURL_CFLAGS) $(CMOCKA_CFLAGS) \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DPKGSYSCONFDIR='"$(sysconfdir)/$(PACKAGE)"'
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 \
	-Wmissing-prototypes -Wstrict-prototypes -Wvla $(WERROR_FLAGS) $(SAFETY_FLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now

# Each program takes from the library only the objects, and so the dependencies, that it uses.
noinst_LIBRARIES = librelay.a libpool.a
LDADD = librelay.a $(JSON_C_LIBS) $(SYSTEMD_LIBS) $(CRYPTO_LIBS)

bin_PROGRAMS = mcp-relay
pkglibexec_PROGRAMS = mcp-relay-fcgi mcp-relay-pool mcp-relay-keeper mcp-relay-status \
	mcp-relay-keys mcp-relay-demo

librelay_a_SOURCES = \
	src/base/buffer.c src/base/buffer.h \
	src/base/channel.c src/base/channel.h \
	src/base/clock.h \
	src/base/daemon.c src/base/daemon.h \
	src/base/digest.c src/base/digest.h \
	src/base/journal.c src/base/journal.h \
	src/base/json.c src/base/json.h \
	src/base/list.h \
	src/base/listener.c src/base/listener.h \
	src/base/log.c src/base/log.h \
	src/base/loop.c src/base/loop.h \
	src/base/macro.h \
	src/base/path.c src/base/path.h \
	src/base/process-tree.c src/base/process-tree.h \
	src/base/queue.c src/base/queue.h \
	src/base/rope.c src/base/rope.h \
	src/base/slice.h \
	src/base/spawn.c src/base/spawn.h \
	src/base/strv.c src/base/strv.h \
	src/base/table.c src/base/table.h \
	src/base/text.c src/base/text.h \
	src/base/timer.c src/base/timer.h \
	src/config/access-config.c src/config/access-config.h \
	src/config/auth-config.c src/config/auth-config.h \
	src/config/document.c src/config/document.h \
	src/config/expand.c src/config/expand.h \
	src/config/front-config.c src/config/front-config.h \
	src/config/pool-config.c src/config/pool-config.h \
	src/config/pool-source.c src/config/pool-source.h \
	src/config/server-config.c src/config/server-config.h \
	src/config/settings.c src/config/settings.h \
	src/config/tokens.c src/config/tokens.h \
	src/control/client.c \
	src/control/control.h \
	src/control/server.c \
	src/control/survey.c src/control/survey.h \
	src/protocol/http/accept.c src/protocol/http/accept.h \
	src/protocol/link/catalog.c src/protocol/link/catalog.h \
	src/protocol/mcp/envelope.c src/protocol/mcp/envelope.h \
	src/protocol/http/event-id.c src/protocol/http/event-id.h \
	src/protocol/http/fcgi.c src/protocol/http/fcgi.h \
	src/protocol/http/head.c src/protocol/http/head.h \
	src/protocol/json/json-digest.c src/protocol/json/json-digest.h \
	src/protocol/json/json-scanner.c src/protocol/json/json-scanner.h \
	src/protocol/json/json-text.c src/protocol/json/json-text.h \
	src/protocol/mcp/jsonrpc.c src/protocol/mcp/jsonrpc.h \
	src/protocol/token/jwk.c src/protocol/token/jwk.h \
	src/protocol/token/jwt.c src/protocol/token/jwt.h \
	src/protocol/link/keeper-link.c src/protocol/link/keeper-link.h \
	src/protocol/mcp/line-reader.c src/protocol/mcp/line-reader.h \
	src/protocol/link/link.c src/protocol/link/link.h \
	src/era/listen-filter.c src/era/listen-filter.h \
	src/protocol/mcp/log-level.c src/protocol/mcp/log-level.h \
	src/protocol/mcp/message.c src/protocol/mcp/message.h \
	src/protocol/link/node.c src/protocol/link/node.h \
	src/protocol/http/param-headers.c src/protocol/http/param-headers.h \
	src/protocol/mcp/revision.h \
	src/protocol/mcp/salvage.c src/protocol/mcp/salvage.h \
	src/session/session-record.c src/session/session-record.h \
	src/protocol/mcp/splice.c src/protocol/mcp/splice.h \
	src/protocol/http/sse.c src/protocol/http/sse.h \
	src/protocol/http/stateless.c src/protocol/http/stateless.h \
	src/era/to-legacy.c src/era/to-legacy.h \
	src/era/to-modern.c src/era/to-modern.h \
	src/protocol/http/url.c src/protocol/http/url.h \
	src/protocol/token/user.c src/protocol/token/user.h

mcp_relay_SOURCES = \
	src/cli/address.c src/cli/address.h \
	src/cli/banner.c src/cli/banner.h \
	src/cli/check.c \
	src/cli/commands.h \
	src/cli/drain.c \
	src/cli/handover.c src/cli/handover.h \
	src/cli/instance.c src/cli/instance.h \
	src/cli/main.c \
	src/cli/nginx-limits.c src/cli/nginx-limits.h \
	src/cli/nginx.c src/cli/nginx.h \
	src/cli/probe.c src/cli/probe.h \
	src/cli/reload.c \
	src/cli/restart.c \
	src/cli/run.c \
	src/cli/sessions.c \
	src/cli/setup.c src/cli/setup.h \
	src/cli/status.c \
	src/cli/supervisor.c src/cli/supervisor.h \
	src/cli/table.c src/cli/table.h \
	src/cli/token.c src/cli/token.h \
	src/cli/tool.c src/cli/tool.h \
	src/cli/units.c src/cli/units.h \
	src/cli/workspace.c src/cli/workspace.h

mcp_relay_fcgi_SOURCES = \
	src/front/challenge.c src/front/challenge.h \
	src/front/connection.c src/front/connection.h \
	src/front/cors.c src/front/cors.h \
	src/front/exchange.c src/front/exchange.h \
	src/front/front.c src/front/front.h \
	src/front/guard.c src/front/guard.h \
	src/front/header-env.c src/front/header-env.h \
	src/front/key-ring.c src/front/key-ring.h \
	src/front/login.c src/front/login.h \
	src/front/main.c \
	src/front/oauth.c src/front/oauth.h \
	src/front/pool-link.c src/front/pool-link.h \
	src/front/request.c src/front/request.h \
	src/front/response.c src/front/response.h \
	src/front/route.c src/front/route.h \
	src/front/serve.c src/front/serve.h

mcp_relay_pool_LDADD = libpool.a $(LDADD) -lpthread
mcp_relay_pool_SOURCES = src/pool/main.c

# A library, so that the fuzzer can put other parts in the place of some.
libpool_a_SOURCES = \
	src/pool/access.c src/pool/access.h \
	src/pool/account.c src/pool/account.h \
	src/pool/archive.c src/pool/archive.h \
	src/pool/ask.c src/pool/ask.h \
	src/pool/audience.c src/pool/audience.h \
	src/pool/backend.c src/pool/backend.h \
	src/pool/broadcast.c src/pool/broadcast.h \
	src/pool/call.c src/pool/call.h \
	src/pool/commands.c src/pool/commands.h \
	src/pool/configure.c src/pool/configure.h \
	src/pool/dispatch.c src/pool/dispatch.h \
	src/pool/exchange.c src/pool/exchange.h \
	src/pool/feed.c src/pool/feed.h \
	src/pool/forward.c src/pool/forward.h \
	src/pool/front-link.c src/pool/front-link.h \
	src/pool/gate.c src/pool/gate.h \
	src/pool/group.c src/pool/group.h \
	src/pool/handshake.c src/pool/handshake.h \
	src/pool/inbound.c src/pool/inbound.h \
	src/pool/keeper-spawn.c src/pool/keeper-spawn.h \
	src/pool/launcher.c src/pool/launcher.h \
	src/pool/listen.c src/pool/listen.h \
	src/pool/outbound.c src/pool/outbound.h \
	src/pool/parcel.h \
	src/pool/parking.c src/pool/parking.h \
	src/pool/pin.c src/pool/pin.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/probe.c src/pool/probe.h \
	src/pool/process.c src/pool/process.h \
	src/pool/record.c src/pool/record.h \
	src/pool/replay.c src/pool/replay.h \
	src/pool/resume.c src/pool/resume.h \
	src/pool/roots.h \
	src/pool/round.c src/pool/round.h \
	src/pool/server.c src/pool/server.h \
	src/pool/session-id.c src/pool/session-id.h \
	src/pool/session.c src/pool/session.h \
	src/pool/settle.c src/pool/settle.h \
	src/pool/spares.c src/pool/spares.h \
	src/pool/stall.c src/pool/stall.h \
	src/pool/stateless.c src/pool/stateless.h \
	src/pool/stats.c src/pool/stats.h \
	src/pool/stderr-log.c src/pool/stderr-log.h \
	src/pool/store.c src/pool/store.h \
	src/pool/stream.c src/pool/stream.h \
	src/pool/subscriptions.c src/pool/subscriptions.h

mcp_relay_status_LDADD = $(LDADD) $(FCGI_LIBS)
mcp_relay_status_SOURCES = \
	src/status/main.c \
	src/status/metrics.c src/status/metrics.h \
	src/status/page.c src/status/page.h

mcp_relay_keys_LDADD = $(LDADD) $(CURL_LIBS)
mcp_relay_keys_SOURCES = src/keys/fetch.c src/keys/fetch.h src/keys/main.c

mcp_relay_keeper_SOURCES = src/keeper/main.c
mcp_relay_demo_SOURCES = src/demo/main.c src/demo/tools.c src/demo/tools.h

noinst_PROGRAMS = bench-floor
bench_floor_SOURCES = tests/bench/floor.c

# 'mcp-relay run' has the location snippet built in, without its comments.
BUILT_SOURCES = nginx-location.inc
CLEANFILES = nginx-location.inc
nginx-location.inc: nginx/location.conf
	$(AM_V_GEN)$(SED) -e '/^#/d' -e '/^$$/d' -e 's/["\\]/\\&/g' -e 's/.*/"&\\n"/' \
		$(srcdir)/nginx/location.conf >$@

nginxdir = $(pkgdatadir)/nginx
dist_nginx_DATA = nginx/location.conf nginx/oauth.conf nginx/upstream.conf

exampledir = $(docdir)/examples
dist_example_DATA = etc/relay.json etc/default.json \
	nginx/sites/plain.conf nginx/sites/prefix.conf nginx/sites/tls.conf \
	nginx/sites/edge.conf nginx/sites/node.conf

dist_man_MANS = man/mcp-relay.8 man/mcp-relay.json.5

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/mcp-relay

tmpfilesdir = $(prefix)/lib/tmpfiles.d
dist_tmpfiles_DATA = src/units/mcp-relay.conf

dist_systemdsystemunit_DATA = src/units/mcp-relay-fcgi.socket src/units/mcp-relay-pool@.socket \
	src/units/mcp-relay-keys.socket src/units/mcp-relay-status.socket
systemdsystemunit_DATA = src/units/mcp-relay.service src/units/mcp-relay-fcgi.service \
	src/units/mcp-relay-pool@.service src/units/mcp-relay-keys.service src/units/mcp-relay-status.service
CLEANFILES += $(systemdsystemunit_DATA)

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) src/units && $(SED) -e 's|[@]bindir@|$(bindir)|' \
		-e 's|[@]pkglibexecdir@|$(pkglibexecdir)|' \
		-e 's|[@]pkgsysconfdir@|$(sysconfdir)/$(PACKAGE)|' $< >$@

if HAVE_CMOCKA
check_LIBRARIES = libtest.a
libtest_a_SOURCES = tests/unit/support.c tests/unit/support.h

TESTS = $(check_PROGRAMS)
check_PROGRAMS = test-fastcgi test-http test-json test-link test-message test-translate
TEST_LIBS = libtest.a $(LDADD) $(CMOCKA_LIBS)
test_fastcgi_SOURCES = tests/unit/test-fastcgi.c
test_fastcgi_LDADD = $(TEST_LIBS) $(FCGI_LIBS)
test_http_SOURCES = tests/unit/test-http.c
test_http_LDADD = $(TEST_LIBS)
test_json_SOURCES = tests/unit/test-json.c
test_json_LDADD = $(TEST_LIBS)
test_link_SOURCES = tests/unit/test-link.c
test_link_LDADD = $(TEST_LIBS)
test_message_SOURCES = tests/unit/test-message.c
test_message_LDADD = $(TEST_LIBS)
test_translate_SOURCES = tests/unit/test-translate.c
test_translate_LDADD = $(TEST_LIBS)
endif

include $(srcdir)/tests/fuzz/targets.am

nobase_dist_doc_DATA = README.md LICENSE docs/architecture.md docs/configuration.md docs/development.md \
	docs/eras.md docs/install.md docs/limits.md docs/scaling.md \
	docs/operating.md docs/pools.md docs/sessions.md \
	docs/migrating.md docs/nginx.md docs/performance.md docs/performance.svg docs/protocol.md docs/security.md

EXTRA_DIST = $(systemdsystemunit_DATA:=.in) debian tests/system \
	bootstrap .clang-format .clang-tidy .flake8 \
	tests/conftest.py tests/pytest.ini tests/fuzz tests/harness tests/integration tests/soak \
	tests/bench/bench.py tests/bench/bridges.py tests/bench/bulk_server.py tests/bench/calls.lua \
	tests/bench/loads.py tests/bench/report.py tests/bench/scale.py \
	tests/bench/.npmrc tests/bench/package.json tests/bench/package-lock.json \
	tests/interop/clients.mjs tests/interop/conformance-server.mjs tests/interop/scenarios.mjs \
	tests/interop/oauth-client.mjs tests/interop/oauth-provider.mjs tests/interop/test_login.py \
	tests/interop/cluster.mjs tests/interop/test_cluster.py \
	tests/interop/node.py tests/interop/test_conformance.py tests/interop/test_official.py \
	tests/interop/.npmrc tests/interop/package.json tests/interop/package-lock.json

dist-hook:
	find $(distdir)/tests -name __pycache__ -prune -exec rm -rf {} +
