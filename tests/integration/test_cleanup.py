"""stopCommand, ${process.id} and ${process.tmp}."""
import pathlib
import re
import socket

import pytest

from harness.relay import CAN_COUNT_DESCRIPTORS, WHY_NOT_COUNTED, count_descriptors
from harness.system import DEMO, wait_until


@pytest.fixture
def container(serve, folder):
    """A server that leaves a file outside its tree, and a profile in its own folder."""
    (folder / "outside").mkdir()
    script = ('echo "$PROFILE" >"$0" && mkdir -p "$PROFILE/a" && touch "$PROFILE/a/b" && '
              f'chmod 0 "$PROFILE/a" && ln -s {folder}/outside "$PROFILE/link" && exec {DEMO}')
    name = f"{folder}/outside/${{process.id}}"
    web = serve({"command": "sh", "args": ["-c", script, name], "lazy": False,
                 "env": {"PROFILE": "${process.tmp}"}, "stopCommand": f"rm '{name}'"})

    def start():
        before = set((folder / "outside").iterdir())
        session = web.session()
        [marker] = set((folder / "outside").iterdir()) - before
        return session, marker, pathlib.Path(marker.read_text().strip())

    return web, start


def test_each_process_has_its_own_id_and_private_folder(container):
    _, start = container
    session, marker, tmp = start()
    _, other_marker, other_tmp = start()
    assert re.fullmatch("[0-9a-f]{16}", marker.name) and tmp != other_tmp
    assert tmp.stat().st_mode & 0o777 == 0o700

    session.delete()
    wait_until(lambda: not tmp.exists(), "the folder is gone")
    assert not marker.exists() and other_marker.exists() and other_tmp.exists()


@pytest.mark.parametrize("victim", ["server", "keeper", "pool", "run", "nobody"])
def test_it_is_cleaned_up_whoever_dies(container, victim):
    web, start = container
    _, marker, tmp = start()
    web.expected_in_log += ["lost its keeper"]
    if victim == "nobody":
        web.stop()
    elif victim == "run":
        left = web.kill_run()
    else:
        [keeper] = web.keepers
        web.kill({"server": keeper.children()[0], "keeper": keeper, "pool": web.pool}[victim])
    wait_until(lambda: not tmp.exists(), "the folder is gone")
    assert not marker.exists()
    if victim == "run":
        left()


def test_the_stop_command_runs_after_the_tree_is_gone_and_its_failure_is_logged(serve):
    web = serve(
        {
            "command": "sh",
            "args": ["-c", f'echo $$ >"$T/pid"; exec {DEMO}'],
            "env": {"T": "${process.tmp}"},
            "stopCommand": ["sh", "-c", 'kill -0 "$(cat "$T/pid")" 2>&- || echo gone; exit 3'],
        }
    )
    web.session().delete()
    web.log.wait_for("stopCommand exited with status 3: gone")


def test_an_escaped_placeholder_stays_text(serve):
    web = serve(
        {"command": "sh", "args": ["-c", f'echo "<$0>" >&2; exec {DEMO}', "$${process.id}"]}
    )
    web.session()
    web.log.wait_for("<${process.id}>")


@pytest.mark.skipif(not CAN_COUNT_DESCRIPTORS, reason=WHY_NOT_COUNTED)
def test_the_check_after_each_test_notices_a_descriptor_in_a_pool(run, folder):
    relay = run()
    with socket.socket(socket.AF_UNIX) as held:
        before = count_descriptors(relay.pool)
        held.connect(str(*folder.glob("mcp-relay-*/observe/demo.sock")))
        wait_until(lambda: count_descriptors(relay.pool) > before, "the pool has accepted it")
        with pytest.raises(AssertionError, match="the pool has closed its pipes"):
            relay.assert_no_descriptor_is_left(patience=1)
