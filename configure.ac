AC_PREREQ([2.69])
AC_INIT([mcp-relay], m4_esyscmd_s([sed -n '1s/.*(\([0-9.]*\).*/\1/p' debian/changelog]))
AC_SUBST([CONFIGURE_DEPENDENCIES], ['$(top_srcdir)/debian/changelog'])
AC_CONFIG_SRCDIR([src/LAYERS])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AS_IF([test -z "${CFLAGS+set}"], [has_default_cflags=yes])
AC_PROG_CC
# A call passes through many small functions in as many files, which this lets the compiler inline.
AS_IF([test "$has_default_cflags" = yes], [
    AC_MSG_CHECKING([for link-time optimization])
    plain_cflags=$CFLAGS
    CFLAGS="$CFLAGS -flto=auto"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([], [
#ifdef __clang__
#error the usual ar cannot index its objects
#endif
    ])], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); CFLAGS=$plain_cflags])])
: "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED

PKG_CHECK_MODULES([JSON_C], [json-c >= 0.15])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 246])
PKG_CHECK_MODULES([FCGI], [fcgi])
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3.0])
# From 2.14 on, jansson has versioned symbols, and so can be in one program with json-c.
PKG_CHECK_MODULES([JOSE], [jose >= 11 jansson >= 2.14])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.85])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.40])
PKG_CHECK_MODULES([SODIUM], [libsodium >= 1.0.18])
PKG_CHECK_MODULES([MD4C], [md4c >= 0.4.8])
PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5.4])
PKG_CHECK_MODULES([PCRE], [libpcre2-8 >= 10.40])
PKG_CHECK_MODULES([TLS], [libssl >= 3.0 zlib])
AC_CHECK_LIB([http_parser], [http_parser_execute], [HTTP_PARSER_LIBS=-lhttp_parser],
    [AC_MSG_ERROR([libhttp-parser is needed])])
AC_SUBST([HTTP_PARSER_LIBS])
PKG_CHECK_MODULES([PQ], [libpq >= 13])
PKG_CHECK_MODULES([ARCHIVE], [libarchive >= 3.6])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
    [have_cmocka=no; AC_MSG_WARN([cmocka is missing, so 'make check' has no unit tests])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR_FLAGS], [-Werror])])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [AC_SUBST([SAFETY_FLAGS],
        ["-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])],
    [AC_SUBST([SAFETY_FLAGS], ["-fstack-protector-strong -fstack-clash-protection"])])

AC_ARG_WITH([systemdsystemunitdir],
    [AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [where the units go])],
    [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
