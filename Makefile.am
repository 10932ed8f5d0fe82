AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(builddir) $(JSON_C_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(CRYPTO_CFLAGS) $(JOSE_CFLAGS) $(CURL_CFLAGS) $(SQLITE_CFLAGS) $(SODIUM_CFLAGS) \
	$(SECCOMP_CFLAGS) $(TLS_CFLAGS) $(PQ_CFLAGS) $(ARCHIVE_CFLAGS) $(CMOCKA_CFLAGS) \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DPKGSYSCONFDIR='"$(sysconfdir)/$(PACKAGE)"'
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wshadow -Wformat=2 \
	-Wmissing-prototypes -Wstrict-prototypes -Wvla $(WERROR_FLAGS) $(SAFETY_FLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now

# Each program takes from the library only the objects, and so the dependencies, that it uses.
noinst_LIBRARIES = librelay.a libsession.a libera.a libpool.a libhub.a libweb.a libconnect.a \
	libjob.a libportal.a libegress.a libinjector.a
LDADD = librelay.a $(JSON_C_LIBS) $(SYSTEMD_LIBS) $(JOSE_LIBS) $(CRYPTO_LIBS)

bin_PROGRAMS = mcp-relay
pkglibexec_PROGRAMS = mcp-relay-fcgi mcp-relay-pool mcp-relay-keeper mcp-relay-status \
	mcp-relay-hub mcp-relay-connect mcp-relay-portal mcp-relay-keys mcp-relay-demo \
	mcp-relay-telemetry mcp-relay-backup mcp-relay-install mcp-relay-registry \
	mcp-relay-egress mcp-relay-injector mcp-relay-openat2.so

include $(srcdir)/src/sources.am

# The pool is a library, so that the fuzzer can put other parts in the place of some.
POOL_LIBS = libpool.a libsession.a libera.a $(LDADD) -lpthread
mcp_relay_pool_LDADD = $(POOL_LIBS)
mcp_relay_pool_SOURCES = src/pool/daemon/main.c

HUB_LIBS = libhub.a libsession.a libera.a $(LDADD) $(SQLITE_LIBS) -lpthread
mcp_relay_hub_LDADD = $(HUB_LIBS)
mcp_relay_hub_SOURCES = src/hub/daemon/main.c

mcp_relay_status_LDADD = $(LDADD) $(FCGI_LIBS)
mcp_relay_status_SOURCES = \
	src/status/main.c \
	src/status/metrics.c src/status/metrics.h \
	src/status/page.c src/status/page.h

WEB_LIBS = libweb.a $(LDADD) $(CURL_LIBS)
CONNECT_LIBS = libconnect.a libera.a $(WEB_LIBS)
mcp_relay_connect_LDADD = $(CONNECT_LIBS)
mcp_relay_connect_SOURCES = src/connect/program/main.c

JOB_LIBS = libjob.a $(WEB_LIBS) $(SQLITE_LIBS) $(PQ_LIBS)
mcp_relay_telemetry_LDADD = $(JOB_LIBS)
mcp_relay_backup_LDADD = libjob.a $(LDADD) $(SQLITE_LIBS) $(PQ_LIBS) $(ARCHIVE_LIBS)

PORTAL_LIBS = libportal.a $(JOB_LIBS) $(FCGI_LIBS) $(SODIUM_LIBS)
mcp_relay_portal_LDADD = $(PORTAL_LIBS)
mcp_relay_portal_SOURCES = src/portal/daemon/main.c

mcp_relay_keys_LDADD = $(WEB_LIBS)
mcp_relay_keys_SOURCES = src/keys/fetch.c src/keys/fetch.h src/keys/main.c

mcp_relay_registry_LDADD = $(WEB_LIBS)
mcp_relay_registry_SOURCES = src/registry/main.c

mcp_relay_keeper_LDADD = $(LDADD) $(SECCOMP_LIBS)

EGRESS_LIBS = libegress.a $(LDADD) -lpthread
mcp_relay_egress_LDADD = $(EGRESS_LIBS)
mcp_relay_egress_SOURCES = src/egress/main.c

INJECTOR_LIBS = libinjector.a $(LDADD) $(TLS_LIBS) $(HTTP_PARSER_LIBS) $(SECCOMP_LIBS)
mcp_relay_injector_LDADD = $(INJECTOR_LIBS)
mcp_relay_injector_SOURCES = src/injector/main.c

mcp_relay_openat2_so_SOURCES = src/preload/openat2.c
mcp_relay_openat2_so_LDADD =
mcp_relay_openat2_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--defsym=syscall=preloaded_syscall
# It is loaded into a program that has no sanitizer.
PRELOAD_OBJECT = src/preload/openat2.$(OBJEXT)
$(PRELOAD_OBJECT): SAFETY_FLAGS = -fPIC

mcp_relay_demo_SOURCES = src/demo/main.c src/demo/tools.c src/demo/tools.h

noinst_PROGRAMS = bench-floor bench-sse-load
bench_floor_SOURCES = tests/bench/floor.c
bench_sse_load_SOURCES = tests/bench/sse-load.c

AS_C_STRINGS = -e 's/["\\]/\\&/g' -e 's/.*/"&\\n"/'

# 'mcp-relay run' has the location snippet built in, without its comments.
BUILT_SOURCES = nginx-location.inc
CLEANFILES = nginx-location.inc
nginx-location.inc: nginx/location.conf
	$(AM_V_GEN)$(SED) -e '/^#/d' -e '/^$$/d' $(AS_C_STRINGS) $(srcdir)/nginx/location.conf >$@

BUILT_SOURCES += sandbox-drop-in.inc
CLEANFILES += sandbox-drop-in.inc
sandbox-drop-in.inc: src/units/sandbox.conf
	$(AM_V_GEN)$(SED) $(AS_C_STRINGS) $(srcdir)/src/units/sandbox.conf >$@

# Each program has its pages' templates built in, by their names without the suffix.
TEMPLATES = templates-pages.inc templates-front.inc templates-portal.inc templates-status.inc
BUILT_SOURCES += $(TEMPLATES)
CLEANFILES += $(TEMPLATES)
templates-pages.inc: $(pages_templates)
templates-front.inc: $(front_templates)
templates-portal.inc: $(portal_templates)
templates-status.inc: $(status_templates)
$(TEMPLATES):
	$(AM_V_GEN)for file in $^; do \
		name=$${file##*/}; echo "{\"$${name%.*}\","; $(SED) $(AS_C_STRINGS) $$file; echo "},"; \
	done >$@

nginxdir = $(pkgdatadir)/nginx
dist_nginx_DATA = nginx/location.conf nginx/oauth.conf nginx/portal.conf nginx/upstream.conf

exampledir = $(docdir)/examples
dist_example_DATA = etc/relay.json etc/default.json etc/prometheus-rules.yml \
	nginx/sites/plain.conf nginx/sites/prefix.conf nginx/sites/tls.conf \
	nginx/sites/edge.conf nginx/sites/node.conf

dist_man_MANS = man/mcp-relay.8 man/mcp-relay.json.5

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/mcp-relay

tmpfilesdir = $(prefix)/lib/tmpfiles.d
dist_tmpfiles_DATA = src/units/mcp-relay.conf

dist_systemdsystemunit_DATA = src/units/mcp-relay-fcgi.socket src/units/mcp-relay-pool@.socket \
	src/units/mcp-relay-hub.socket src/units/mcp-relay-keys.socket src/units/mcp-relay-status.socket \
	src/units/mcp-relay-portal.socket src/units/mcp-relay-telemetry.socket
systemdsystemunit_DATA = src/units/mcp-relay.service src/units/mcp-relay-fcgi.service \
	src/units/mcp-relay-hub.service src/units/mcp-relay-portal.service src/units/mcp-relay-telemetry.service \
	src/units/mcp-relay-pool@.service src/units/mcp-relay-keys.service src/units/mcp-relay-status.service
CLEANFILES += $(systemdsystemunit_DATA)

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) src/units && $(SED) -e 's|[@]bindir@|$(bindir)|' \
		-e 's|[@]pkglibexecdir@|$(pkglibexecdir)|' \
		-e 's|[@]pkgsysconfdir@|$(sysconfdir)/$(PACKAGE)|' $< >$@

if HAVE_CMOCKA
check_LIBRARIES = libtest.a
libtest_a_SOURCES = tests/unit/fake-clock.c tests/unit/fake-clock.h tests/unit/peers.c \
	tests/unit/peers.h tests/unit/support.c tests/unit/support.h

TESTS = $(check_PROGRAMS)
check_PROGRAMS = test-admission test-call test-config test-era test-fastcgi test-http test-json \
	test-link test-message test-replay test-tally test-translate
TEST_LIBS = libtest.a $(POOL_LIBS) $(CMOCKA_LIBS) $(FCGI_LIBS)
TEST_FLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime
test_admission_SOURCES = tests/unit/test-admission.c
test_admission_LDADD = $(TEST_LIBS)
test_admission_LDFLAGS = $(TEST_FLAGS)
test_call_SOURCES = tests/unit/test-call.c
test_call_LDADD = $(TEST_LIBS)
test_call_LDFLAGS = $(TEST_FLAGS)
test_config_SOURCES = tests/unit/test-config.c
test_config_LDADD = $(TEST_LIBS)
test_config_LDFLAGS = $(TEST_FLAGS)
test_era_SOURCES = tests/unit/test-era.c
test_era_LDADD = $(TEST_LIBS)
test_era_LDFLAGS = $(TEST_FLAGS)
test_fastcgi_SOURCES = tests/unit/test-fastcgi.c
test_fastcgi_LDADD = $(TEST_LIBS)
test_fastcgi_LDFLAGS = $(TEST_FLAGS)
test_http_SOURCES = tests/unit/test-http.c
test_http_LDADD = $(TEST_LIBS)
test_http_LDFLAGS = $(TEST_FLAGS)
test_json_SOURCES = tests/unit/test-json.c
test_json_LDADD = $(TEST_LIBS)
test_json_LDFLAGS = $(TEST_FLAGS)
test_link_SOURCES = tests/unit/test-link.c
test_link_LDADD = $(TEST_LIBS)
test_link_LDFLAGS = $(TEST_FLAGS)
test_message_SOURCES = tests/unit/test-message.c
test_message_LDADD = $(TEST_LIBS)
test_message_LDFLAGS = $(TEST_FLAGS)
test_replay_SOURCES = tests/unit/test-replay.c
test_replay_LDADD = $(TEST_LIBS)
test_replay_LDFLAGS = $(TEST_FLAGS)
test_tally_SOURCES = tests/unit/test-tally.c src/telemetry/tally.c
test_tally_LDADD = $(TEST_LIBS)
test_tally_LDFLAGS = $(TEST_FLAGS)
test_translate_SOURCES = tests/unit/test-translate.c
test_translate_LDADD = $(TEST_LIBS)
test_translate_LDFLAGS = $(TEST_FLAGS)
endif

include $(srcdir)/tests/fuzz/targets.am

nobase_dist_doc_DATA = README.md NEWS.md LICENSE docs/architecture.md docs/configuration.md docs/development.md \
	docs/backup.md docs/team.md docs/usage.md docs/eras.md docs/hubs.md docs/install.md docs/limits.md docs/scaling.md \
	docs/operating.md docs/packages.md docs/pools.md docs/portal.md docs/portal.png docs/remote.md docs/sandbox.md docs/sessions.md \
	docs/migrating.md docs/network.md docs/secrets.md docs/nginx.md docs/performance.md docs/performance.svg docs/protocol.md docs/security.md

EXTRA_DIST = $(systemdsystemunit_DATA:=.in) src/units/sandbox.conf debian tests/system \
	$(pages_templates) $(front_templates) $(portal_templates) $(status_templates) \
	bootstrap src/LAYERS .clang-format .clang-tidy .flake8 \
	tests/conftest.py tests/pytest.ini tests/fuzz tests/harness tests/integration tests/lint tests/soak \
	tests/bench/bench.py tests/bench/bridges.py tests/bench/bulk_server.py tests/bench/calls.lua \
	tests/bench/loads.py tests/bench/report.py tests/bench/scale.py \
	tests/bench/fairness.py tests/bench/growth.py tests/bench/loud_server.py \
	tests/bench/hubs.py tests/bench/installs.py tests/bench/recall.py tests/bench/sandboxes.py \
	tests/bench/revocation.py tests/bench/team.py tests/bench/stdio_bridges.py \
	tests/bench/.npmrc tests/bench/package.json tests/bench/package-lock.json \
	tests/interop/clients.mjs tests/interop/conformance-server.mjs tests/interop/scenarios.mjs \
	tests/interop/oauth-client.mjs tests/interop/oauth-provider.mjs tests/interop/test_login.py \
	tests/interop/python_client.py tests/interop/test_python.py \
	tests/interop/cluster.mjs tests/interop/test_cluster.py \
	tests/interop/conformance_client.py tests/interop/python_server.py \
	tests/interop/web-server.mjs tests/interop/test_remote.py \
	tests/interop/company-provider.mjs tests/interop/python_login.py \
	tests/interop/otel.mjs tests/interop/test_otel.py \
	tests/interop/test_installed.py tests/interop/test_network.py \
	tests/interop/test_pages.py tests/interop/test_portal.py tests/interop/test_slips.py \
	tests/interop/node.py tests/interop/test_conformance.py tests/interop/test_official.py \
	tests/interop/.npmrc tests/interop/package.json tests/interop/package-lock.json

dist-hook:
	find $(distdir)/tests -name __pycache__ -prune -exec rm -rf {} +
