"""The image, under Podman and crun."""
import json
import os
import pathlib
import re

import pytest
import yaml

from harness.client import Web, text_of
from harness.manual import Guide, blocks
from harness.portal import PASSWORD, App, Browser
from harness.scripted import Asker
from harness.system import DEADLINE, SOURCE, wait_until
from host import sh

pytestmark = pytest.mark.skipif(
    not os.environ.get("MCP_RELAY_HAS_IMAGE"),
    reason="it needs the image; './bootstrap test container' builds that")

PUBLIC, EXEC = "https://mcp.example.com", "podman exec mcp-relay "
RUN = blocks("guides/container.md")[0]
# The registries are on the loopback of this test's own network namespace.
RUN_BESIDE_US = re.sub(r"--publish \S+", "", RUN).replace("--detach", "--detach --network host")

web = Web("127.0.0.1", 8000)


@pytest.fixture(autouse=True)
def no_process_is_left():
    """Podman's monitors fall to process 1 of our PID namespace, and end with that."""
    yield
    web.hang_up()
    print(sh("podman logs mcp-relay", None))
    sh("podman rm --all --force --time 0; podman volume prune --force")


def wait_until_ready():
    wait_until(lambda: sh("curl -s 127.0.0.1:8000/healthz", None) == "ok", "it is ready")


def accept(output):
    browser = Browser(web, PUBLIC)
    browser.submit(browser.open(re.search(r"https://\S+/portal/\S+", output)[0]), password=PASSWORD)
    return App(web, PUBLIC).connect(browser)


def test_the_guide_and_a_new_container_on_the_same_volume():
    with Guide("container", sh) as guide:
        guide.step()
        ann = Asker(accept(guide.step()))
        guide.step()
    assert text_of(ann.call("demo__echo", message="x")) == "x"
    assert web.get("/metrics", {"Host": "localhost"}).status == 403
    assert web.bearing("wrong").get("/mcp", {"X-Forwarded-For": "10.1.2.3"}).status == 401
    wait_until(lambda: "10.1.2.3" in sh("podman logs mcp-relay"), "the log has the caller")

    status = sh(EXEC + "cat /proc/1/status")
    for line in "Name:\tmcp-relay\n", "Uid:\t10001\t10001", "CapEff:\t0000000000000000":
        assert line in status
    sh("podman healthcheck run mcp-relay")
    assert "not found" not in sh(EXEC + "sh -c 'ldd /usr/local/libexec/mcp-relay/*'")
    assert "another container is using" in sh("podman run --rm -v mcp-relay:/data mcp-relay", 1)

    for command, exit_status in ("stop", "0"), ("kill", "137"):
        sh(f"podman {command} mcp-relay")
        assert sh("podman wait mcp-relay 2>/dev/null") == exit_status
        sh(f"podman rm mcp-relay; {RUN}")
        wait_until_ready()
        assert "result" in ann.call("demo__echo", message="x")
        assert len(sh(EXEC + "sh -c 'ls -d /data/tmp/mcp-relay-*'").split()) == 1


def test_it_lets_nobody_in_before_setup_and_has_no_port_for_metrics_unless_asked():
    sh(RUN_BESIDE_US.replace("--metrics-listen 0.0.0.0:9180", ""))
    wait_until_ready()
    assert web.post("/mcp", {}).status == 401
    sh("curl -s 127.0.0.1:9180/metrics", 7)


def test_npx_and_uvx_servers_are_installed_sandboxed_and_each_persons_own(npm, pypi):
    npm.mirror(SOURCE / "tests/interop")
    pypi.publish("notes", "1.0")
    sh(RUN_BESIDE_US)
    wait_until_ready()
    ann = Asker(accept(sh(EXEC + "mcp-relay setup --host mcp.example.com --admin ann")))
    bob = Asker(accept(sh(EXEC + "mcp-relay user add bob")))
    pool = json.dumps({"mcpServers": {"memory": npm.entry("@modelcontextprotocol/server-memory"),
                                      "notes": pypi.entry("notes")}})
    sh(f"podman exec -i mcp-relay tee /data/config/pools/more.json <<'END'\n{pool}\nEND\n"
       + EXEC + "mcp-relay reload\n"
       + EXEC + "mcp-relay check --config /data/config --probe")

    entity = {"name": "hers", "entityType": "note", "observations": []}
    ann.call("memory__create_entities", entities=[entity])
    assert ["hers" in text_of(each.call("memory__read_graph")) for each in (ann, bob)] == [
        True, False]
    assert [json.loads(text_of(bob.call("notes__sh", script=script)))[0] == 0 for script in (
        "touch $HERE/a ~/b", "cat /data/config/relay.json", "ls /data/state/.portal",
        "curl 127.0.0.1:8000/healthz")] == [True, False, False, False]


def profile_without(folder, *calls):
    """Podman's own seccomp profile, which then refuses those too."""
    profile = json.loads(pathlib.Path("/usr/share/containers/seccomp.json").read_text())
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in calls]
    if "clone" in calls:
        # As Docker's does, it allows a clone that makes no namespace.
        profile["syscalls"].append({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [
            {"index": 0, "value": 0x7e020000, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"}]})
    (folder / "seccomp.json").write_text(json.dumps(profile))
    return f"--security-opt 'unmask=/proc/*' --security-opt seccomp={folder}/seccomp.json"


@pytest.mark.parametrize("refused, need", [
    ([], "a /proc that nothing covers"), (["pivot_root"], "to call mount and pivot_root"),
    (["clone", "clone3", "unshare"], "needs user namespaces")])
def test_it_exits_and_says_what_the_runtime_withholds(folder, refused, need):
    options = profile_without(folder, *refused) if refused else ""
    assert need in sh(f"podman run --rm --network none {options} mcp-relay", 1)


def test_the_kubernetes_examples_configuration_arguments_and_probes(folder, npm):
    npm.mirror(SOURCE / "tests/interop")
    objects = {each["kind"]: each
               for each in yaml.safe_load_all((SOURCE / "etc/kubernetes.yml").read_text())}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}

    # As the kubelet does, with each file behind links into a hidden directory.
    (folder / "..1/pools").mkdir(parents=True)
    for item in pod["volumes"][1]["configMap"]["items"]:
        (folder / "..1" / item["path"]).write_text(objects["ConfigMap"]["data"][item["key"]])
    for name, target in ("..data", "..1"), *((n, f"..data/{n}") for n in ("pools", "relay.json")):
        (folder / name).symlink_to(target)
    (npmrc := folder / "..npmrc").write_text(f"registry={npm.origin}/\n")
    data, config = (mount["mountPath"] for mount in container["volumeMounts"])
    sh(f"""podman run -d --name mcp-relay --network host --read-only --read-only-tmpfs=false \\
        --cap-drop all --security-opt no-new-privileges --security-opt unmask=ALL \\
        --security-opt seccomp=unconfined -v data:{data} -v {folder}:{config}:ro \\
        -v {npmrc}:/etc/npmrc:ro mcp-relay {" ".join(container["args"])}""")

    wait_until_ready()
    probe = container["readinessProbe"]["httpGet"]
    assert sh(f"curl -sH Host:10.1.2.3 127.0.0.1:{ports[probe['port']]}{probe['path']}") == "ok"
    assert "mcp_relay_pool_up" in sh(f"curl -sH Host:10.1.2.3 127.0.0.1:{ports['metrics']}/metrics")
    ann = Asker(accept(sh(EXEC + "mcp-relay user add ann --admin")))
    wait_until(lambda: "memory__read_graph" in ann.names(), "it is installed", 4 * DEADLINE)
    assert "entities" in text_of(ann.call("memory__read_graph"))
    sh(EXEC + "mcp-relay reload\n" + EXEC + "mcp-relay user remove ann")
