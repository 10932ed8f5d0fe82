AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(builddir) $(JSON_C_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(CRYPTO_CFLAGS) $(JOSE_CFLAGS) $(CURL_CFLAGS) $(SQLITE_CFLAGS) $(SODIUM_CFLAGS) $(MD4C_CFLAGS) \
	$(SECCOMP_CFLAGS) $(TLS_CFLAGS) $(PQ_CFLAGS) $(ARCHIVE_CFLAGS) $(PCRE_CFLAGS) $(CMOCKA_CFLAGS) \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"' -DPKGSYSCONFDIR='"$(sysconfdir)/$(PACKAGE)"'
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wshadow -Wformat=2 \
	-Wmissing-prototypes -Wstrict-prototypes -Wvla $(WERROR_FLAGS) $(SAFETY_FLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,-z,relro -Wl,-z,now

# The libraries of src/lib, each ahead of those that it uses. A program takes from them only the
# objects that it needs, and --as-needed then drops the system's libraries that those do not.
LIBS_OF_RELAY = libadmission.a libaudit.a libsession.a liblink.a libera.a libbackend.a libdb.a \
	libjob.a liboauth.a libhttp-client.a libsandbox.a libhtml.a libconfig.a libcontrol.a \
	libcontract.a libauth.a libhttp.a libmcp.a libjson.a libbase.a
LDADD = $(LIBS_OF_RELAY) $(JSON_C_LIBS) $(SYSTEMD_LIBS) $(JOSE_LIBS) $(CRYPTO_LIBS) \
	$(PCRE_LIBS) -lpthread

# All of a program but its main.c is a library too, which the unit tests and the fuzzers link.
noinst_LIBRARIES = $(LIBS_OF_RELAY) libbackup.a libcli.a libconnect.a libegress.a libfront.a \
	libhub.a libinjector.a libinstall.a libkeeper.a libkeys.a libpool.a libportal.a \
	libreference.a libstatus.a libtelemetry.a

include $(srcdir)/src/sources.am

bin_PROGRAMS = mcp-relay
pkglibexec_PROGRAMS = mcp-relay-backup mcp-relay-connect mcp-relay-demo mcp-relay-egress \
	mcp-relay-fcgi mcp-relay-hub mcp-relay-injector mcp-relay-install mcp-relay-keeper \
	mcp-relay-keys mcp-relay-openat2.so mcp-relay-pool mcp-relay-portal mcp-relay-status \
	mcp-relay-telemetry

DB_LIBS = $(SQLITE_LIBS) $(PQ_LIBS)

mcp_relay_SOURCES = src/cli/main.c
mcp_relay_LDADD = libcli.a $(LDADD)
mcp_relay_backup_SOURCES = src/backup/main.c
mcp_relay_backup_LDADD = libbackup.a $(LDADD) $(DB_LIBS) $(ARCHIVE_LIBS)
mcp_relay_connect_SOURCES = src/connect/main.c
mcp_relay_connect_LDADD = libconnect.a $(LDADD) $(CURL_LIBS)
mcp_relay_egress_SOURCES = src/egress/main.c
mcp_relay_egress_LDADD = libegress.a $(LDADD)
mcp_relay_fcgi_SOURCES = src/front/main.c
mcp_relay_fcgi_LDADD = libfront.a $(LDADD)
mcp_relay_hub_SOURCES = src/hub/main.c
mcp_relay_hub_LDADD = libhub.a $(LDADD) $(SQLITE_LIBS)
mcp_relay_injector_SOURCES = src/injector/main.c
mcp_relay_injector_LDADD = libinjector.a $(LDADD) $(TLS_LIBS) $(HTTP_PARSER_LIBS) $(SECCOMP_LIBS)
mcp_relay_install_SOURCES = src/install/main.c
mcp_relay_install_LDADD = libinstall.a $(LDADD) $(CURL_LIBS)
mcp_relay_keeper_SOURCES = src/keeper/main.c
mcp_relay_keeper_LDADD = libkeeper.a $(LDADD) $(SECCOMP_LIBS)
mcp_relay_keys_SOURCES = src/keys/main.c
mcp_relay_keys_LDADD = libkeys.a $(LDADD) $(CURL_LIBS)
mcp_relay_pool_SOURCES = src/pool/main.c
mcp_relay_pool_LDADD = libpool.a $(LDADD)
mcp_relay_portal_SOURCES = src/portal/main.c
mcp_relay_portal_LDADD = libportal.a $(LDADD) $(CURL_LIBS) $(DB_LIBS) $(FCGI_LIBS) $(SODIUM_LIBS) \
	$(MD4C_LIBS)
mcp_relay_status_SOURCES = src/status/main.c
mcp_relay_status_LDADD = libstatus.a $(LDADD) $(FCGI_LIBS)
mcp_relay_telemetry_SOURCES = src/telemetry/main.c
mcp_relay_telemetry_LDADD = libtelemetry.a $(LDADD) $(CURL_LIBS) $(DB_LIBS)

mcp_relay_openat2_so_SOURCES = src/keeper/preload/openat2.c
mcp_relay_openat2_so_LDADD =
mcp_relay_openat2_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--defsym=syscall=preloaded_syscall
# It is loaded into a program that has no sanitizer.
PRELOAD_OBJECT = src/keeper/preload/openat2.$(OBJEXT)
$(PRELOAD_OBJECT): SAFETY_FLAGS = -fPIC

mcp_relay_demo_SOURCES = demo/main.c demo/tools.c demo/tools.h

noinst_PROGRAMS = bench-floor bench-sse-load mcp-relay-reference
mcp_relay_reference_SOURCES = src/reference/main.c
mcp_relay_reference_LDADD = libreference.a libcli.a $(LDADD)
bench_floor_SOURCES = tests/bench/floor.c
bench_sse_load_SOURCES = tests/bench/sse-load.c

AS_C_STRINGS = -e 's/["\\]/\\&/g' -e 's/.*/"&\\n"/'

# 'mcp-relay run' has the location snippet built in, without its comments.
BUILT_SOURCES = nginx-location.inc
CLEANFILES = nginx-location.inc
nginx-location.inc: nginx/location.conf
	$(AM_V_GEN)$(SED) -e '/^#/d' -e '/^$$/d' $(AS_C_STRINGS) $(srcdir)/nginx/location.conf >$@

# 'mcp-relay setup' has the example site built in, from its server block on.
BUILT_SOURCES += nginx-site.inc
CLEANFILES += nginx-site.inc
nginx-site.inc: nginx/sites/tls.conf
	$(AM_V_GEN)$(SED) -e '/^server/,$$!d' $(AS_C_STRINGS) $(srcdir)/nginx/sites/tls.conf >$@

BUILT_SOURCES += sandbox-drop-in.inc
CLEANFILES += sandbox-drop-in.inc
sandbox-drop-in.inc: systemd/sandbox.conf
	$(AM_V_GEN)$(SED) $(AS_C_STRINGS) $(srcdir)/systemd/sandbox.conf >$@

# Each program has its pages' templates built in, by their names without the suffix.
TEMPLATES = templates-html.inc templates-front.inc templates-portal.inc templates-status.inc
BUILT_SOURCES += $(TEMPLATES)
CLEANFILES += $(TEMPLATES)
templates-html.inc: $(html_templates)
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
dist_example_DATA = etc/relay.json etc/default.json etc/kubernetes.yml etc/prometheus-rules.yml \
	nginx/sites/plain.conf nginx/sites/prefix.conf nginx/sites/tls.conf \
	nginx/sites/edge.conf nginx/sites/node.conf

dist_man_MANS = man/mcp-relay.8 man/mcp-relay.json.5

schemadir = $(pkgdatadir)
dist_schema_DATA = schema/pool.schema.json schema/relay.schema.json

# These are made from the tables of settings and commands. They are in git, so that they can be
# read there and a cross build need not run anything.
REFERENCE = docs/reference/commands.md docs/reference/settings.md $(dist_man_MANS) \
	$(dist_schema_DATA)

.PHONY: reference
reference: mcp-relay-reference
	$(AM_V_GEN)for file in $(REFERENCE); do \
		./mcp-relay-reference $(srcdir)/$$file >reference.new && \
		mv reference.new $(srcdir)/$$file || exit; \
	done

check-local: mcp-relay-reference
	$(AM_V_at)for file in $(REFERENCE); do \
		./mcp-relay-reference $(srcdir)/$$file | diff -u $(srcdir)/$$file - || \
		{ echo "$$file is out of date: run 'make reference'"; exit 1; }; \
	done

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/mcp-relay

tmpfilesdir = $(prefix)/lib/tmpfiles.d
dist_tmpfiles_DATA = systemd/mcp-relay.conf

dist_systemdsystemunit_DATA = systemd/mcp-relay-fcgi.socket systemd/mcp-relay-pool@.socket \
	systemd/mcp-relay-hub.socket systemd/mcp-relay-keys.socket systemd/mcp-relay-status.socket \
	systemd/mcp-relay-portal.socket systemd/mcp-relay-telemetry.socket \
	systemd/mcp-relay-fcgi-portal.socket systemd/mcp-relay-additions.socket
systemdsystemunit_DATA = systemd/mcp-relay.service systemd/mcp-relay-fcgi.service \
	systemd/mcp-relay-hub.service systemd/mcp-relay-portal.service systemd/mcp-relay-telemetry.service \
	systemd/mcp-relay-pool@.service systemd/mcp-relay-keys.service systemd/mcp-relay-status.service \
	systemd/mcp-relay-additions.service
CLEANFILES += $(systemdsystemunit_DATA)

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) systemd && $(SED) -e 's|[@]bindir@|$(bindir)|' \
		-e 's|[@]pkglibexecdir@|$(pkglibexecdir)|' \
		-e 's|[@]pkgsysconfdir@|$(sysconfdir)/$(PACKAGE)|' $< >$@

if HAVE_CMOCKA
check_LIBRARIES = libtest.a
libtest_a_SOURCES = tests/unit/fake-clock.c tests/unit/fake-clock.h tests/unit/peers.c \
	tests/unit/peers.h tests/unit/support.c tests/unit/support.h

TESTS = $(check_PROGRAMS)
check_PROGRAMS = test-admission test-call test-config test-era test-fastcgi test-http test-hub \
	test-json test-json-writer test-link test-message test-portal test-replay test-stages \
	test-target test-translate test-usage-counts
TEST_LIBS = libtest.a $(LDADD) $(CMOCKA_LIBS) $(FCGI_LIBS)
TEST_FLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime
test_admission_SOURCES = tests/unit/test-admission.c
test_admission_LDADD = libpool.a $(TEST_LIBS)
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
test_hub_SOURCES = tests/unit/test-hub.c
test_hub_LDADD = libhub.a $(TEST_LIBS) $(SQLITE_LIBS)
test_hub_LDFLAGS = $(TEST_FLAGS)
test_json_SOURCES = tests/unit/test-json.c
test_json_LDADD = $(TEST_LIBS)
test_json_LDFLAGS = $(TEST_FLAGS)
test_json_writer_SOURCES = tests/unit/test-json-writer.c
test_json_writer_LDADD = $(TEST_LIBS)
test_json_writer_LDFLAGS = $(TEST_FLAGS)
test_link_SOURCES = tests/unit/test-link.c
test_link_LDADD = $(TEST_LIBS)
test_link_LDFLAGS = $(TEST_FLAGS)
test_message_SOURCES = tests/unit/test-message.c
test_message_LDADD = $(TEST_LIBS)
test_message_LDFLAGS = $(TEST_FLAGS)
test_portal_SOURCES = tests/unit/test-portal.c
test_portal_LDADD = libportal.a $(TEST_LIBS) $(CURL_LIBS) $(DB_LIBS) $(SODIUM_LIBS) $(MD4C_LIBS)
test_portal_LDFLAGS = $(TEST_FLAGS) -Wl,--wrap=time
test_replay_SOURCES = tests/unit/test-replay.c
test_replay_LDADD = $(TEST_LIBS)
test_replay_LDFLAGS = $(TEST_FLAGS)
test_stages_SOURCES = tests/unit/test-stages.c
test_stages_LDADD = libpool.a $(TEST_LIBS)
test_stages_LDFLAGS = $(TEST_FLAGS)
test_target_SOURCES = tests/unit/test-target.c
test_target_LDADD = $(TEST_LIBS) $(CURL_LIBS)
test_target_LDFLAGS = $(TEST_FLAGS)
test_translate_SOURCES = tests/unit/test-translate.c
test_translate_LDADD = $(TEST_LIBS)
test_translate_LDFLAGS = $(TEST_FLAGS)
test_usage_counts_SOURCES = tests/unit/test-usage-counts.c
test_usage_counts_LDADD = libtelemetry.a $(TEST_LIBS)
test_usage_counts_LDFLAGS = $(TEST_FLAGS)
endif

include $(srcdir)/tests/fuzz/targets.am

nobase_dist_doc_DATA = README.md NEWS.md LICENSE docs/README.md docs/approval.png \
	docs/architecture.md docs/development.md docs/guides/alerts.md docs/guides/approvals.md \
	docs/guides/backup.md docs/guides/bot.md docs/guides/cluster.md \
	docs/guides/confine-clients.md docs/guides/container.md docs/guides/credentials.md \
	docs/guides/database.md docs/guides/git.md docs/guides/install.md \
	docs/guides/offboarding.md docs/guides/single-host.md docs/guides/sizing.md \
	docs/guides/sso.md docs/guides/team-folders.md docs/guides/team.md docs/portal.png \
	docs/reference/authentication.md docs/reference/authorization.md docs/reference/cluster.md \
	docs/reference/commands.md docs/reference/configuration.md docs/reference/credentials.md \
	docs/reference/eras.md docs/reference/formats.md docs/reference/hubs.md \
	docs/reference/identity-providers.md docs/reference/limits.md docs/reference/migrating.md \
	docs/reference/monitoring.md docs/reference/network.md docs/reference/nginx.md \
	docs/reference/packages.md docs/reference/performance.md docs/reference/performance.svg \
	docs/reference/pools.md docs/reference/portal.md docs/reference/protocol.md \
	docs/reference/remote.md docs/reference/sandbox.md docs/reference/sessions.md \
	docs/reference/settings.md docs/reference/threat-model.md docs/troubleshooting.md

EXTRA_DIST = $(systemdsystemunit_DATA:=.in) systemd/sandbox.conf debian packaging Containerfile \
	.dockerignore tests/container tests/guides tests/system \
	$(html_templates) $(front_templates) $(portal_templates) $(status_templates) \
	bootstrap src/LAYERS .clang-format .clang-tidy .flake8 \
	tests/conftest.py tests/pytest.ini tests/fuzz tests/harness tests/integration tests/lint tests/soak \
	tests/bench/bench.py tests/bench/bridges.py tests/bench/bulk_server.py tests/bench/calls.lua \
	tests/bench/loads.py tests/bench/report.py tests/bench/scale.py \
	tests/bench/fairness.py tests/bench/growth.py tests/bench/loud_server.py \
	tests/bench/hubs.py tests/bench/installs.py tests/bench/recall.py tests/bench/sandboxes.py \
	tests/bench/control.py tests/bench/monday.py tests/bench/operating.py tests/bench/pages.py \
	tests/bench/recheck.py tests/bench/revocation.py tests/bench/team.py tests/bench/stdio_bridges.py \
	tests/bench/.npmrc tests/bench/package.json tests/bench/package-lock.json \
	tests/interop/clients.mjs tests/interop/conformance-server.mjs tests/interop/scenarios.mjs \
	tests/interop/node-issuer.mjs tests/interop/python_issuer.py tests/interop/test_issuers.py \
	tests/interop/oauth-client.mjs tests/interop/oauth-provider.mjs tests/interop/test_login.py \
	tests/interop/python_client.py tests/interop/test_python.py \
	tests/interop/cluster.mjs tests/interop/test_cluster.py \
	tests/interop/conformance_client.py tests/interop/python_server.py \
	tests/interop/web-server.mjs tests/interop/test_remote.py \
	tests/interop/company-provider.mjs tests/interop/python_login.py \
	tests/interop/otel.mjs tests/interop/test_otel.py \
	tests/interop/test_guarding.py tests/interop/test_installed.py tests/interop/test_network.py \
	tests/interop/test_pages.py tests/interop/test_portal.py tests/interop/test_slips.py \
	tests/interop/node.py tests/interop/test_conformance.py tests/interop/test_official.py \
	tests/interop/test_assistants.py tests/interop/assistants/.npmrc \
	tests/interop/assistants/package.json tests/interop/assistants/package-lock.json \
	tests/interop/.npmrc tests/interop/package.json tests/interop/package-lock.json

dist-hook:
	find $(distdir)/tests -name __pycache__ -prune -exec rm -rf {} +
