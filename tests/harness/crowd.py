"""More people than could be set up one command at a time."""
import base64
import concurrent.futures
import contextlib
import ctypes
import os
import sqlite3

from .client import logins


def names(count):
    return [f"p{n}" for n in range(count)]


def with_own_keys(people):
    """The relay's settings for Web.user(), with a portal that holds their credentials."""
    return logins(*people, portal={})


def all_at_once(function, items, at_a_time=400):
    with concurrent.futures.ThreadPoolExecutor(at_a_time) as threads:
        return list(threads.map(function, items))


def seal(key, text, context):
    nonce, sealed = os.urandom(24), ctypes.create_string_buffer(len(text) + 16)
    assert ctypes.CDLL("libsodium.so.23").crypto_aead_xchacha20poly1305_ietf_encrypt(
        sealed, None, text, ctypes.c_ulonglong(len(text)), context,
        ctypes.c_ulonglong(len(context)), None, nonce, key) == 0
    return base64.b64encode(nonce + sealed.raw).decode()


def give_keys(relay, state, keys):
    """Stores each (user, server, value) as KEY in the portal's SQLite file, and reloads."""
    user, server, value = keys[0]
    relay.operate("credential", "set", user, server, "KEY", input=value)
    key = bytes.fromhex((state / ".portal/credentials.key").read_text())
    with contextlib.closing(sqlite3.connect(state / ".portal/portal.db", 60)) as db, db:
        [(serial,)] = db.execute("UPDATE counter SET serial = serial + 1 RETURNING serial")
        db.executemany(
            "INSERT OR REPLACE INTO credentials VALUES (?, ?, 'KEY', ?, 1, 0, 0, '', 0)",
            ((user, server, seal(key, value.encode(), f"{user}\n{server}\nKEY".encode()))
             for user, server, value in keys))
        db.executemany(
            "INSERT OR REPLACE INTO changes (name, serial, credentials_serial) VALUES (?, ?, ?)",
            ((user, serial, serial) for user in {user for user, _, _ in keys}))
    relay.operate("reload")


def add_people(state, count):
    """Writes them into the portal's SQLite file. They are in 20 teams, and have signed in."""
    with contextlib.closing(sqlite3.connect(state / ".portal/portal.db", 60)) as db, db:
        db.executemany(
            "INSERT INTO people (name, password, own_groups, created, signed_in) "
            "VALUES (?, '-', ?, 1, unixepoch() - ?)",
            ((name, f"team-{n % 20}\n", 600 * n) for n, name in enumerate(names(count))))
