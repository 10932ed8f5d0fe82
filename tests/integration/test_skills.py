"""Skills and other extensions, on a server's own URL and through a hub."""
import pytest

from harness.scripted import Asker, Scripted

SKILLS = "io.modelcontextprotocol/skills"


def skill(name):
    uri = f"skill://{name}/SKILL.md"
    return {"uri": uri, "frontmatter": {"name": name, "description": "Does it."},
            "resources": [{"uri": uri, "digest": "sha256:" + "a" * 64},
                          {"uri": f"skill://{name}/notes.md", "digest": "sha256:" + "b" * 64}]}


def member(folder, name, *skills, extensions=None):
    return Scripted(folder, name, ["work"], resources=[],
                    capabilities={"extensions": {SKILLS: {}, **(extensions or {})}},
                    answers={"skills/list": {"skills": list(skills)},
                             "skills/get": {"skill": skills[0]}})


def test_two_members_skills_are_listed_and_read(serve, folder, any_transport):
    a, b = member(folder, "a", skill("review")), member(folder, "b", skill("review"), {"uri": 1})
    client = Asker(serve({"a": a.entry(), "b": b.entry(), "c": Scripted(folder, "c").entry()}),
                   any_transport)
    assert SKILLS in client.greeting["capabilities"]["extensions"]
    listed = client.result("skills/list")["skills"]
    assert len(listed) == 2
    for each in listed:
        assert each["uri"].split("/")[-2] == each["frontmatter"]["name"] == "review"
        assert [file["digest"] for file in each["resources"]] == [
            file["digest"] for file in skill("review")["resources"]]
        assert client.result("skills/get", {"uri": each["uri"]})["skill"] == each
    read = {file["uri"]: client.result("resources/read", {"uri": file["uri"]})["contents"][0]
            for each in listed for file in each["resources"]}
    assert all(content["uri"] == uri for uri, content in read.items())
    assert sorted(content["text"] for content in read.values()) == ["a", "a", "b", "b"]
    assert {m["params"]["uri"] for m in a.heard("resources/read")} == {
        "skill://review/SKILL.md", "skill://review/notes.md"}
    tagged = client.result("resources/read", {"uri": "skill://a__review/SKILL.md"})
    assert tagged["contents"][0]["text"] == "a"


@pytest.mark.parametrize("base, lead", [("", "skill://"), ("/all", "skill://one__/")])
def test_a_closed_skill_is_left_out_and_cannot_be_had(serve, folder, base, lead):
    server = member(folder, "s", skill("secret"), skill("open"))
    client = Asker(serve(server.entry(resources={"deny": "skill://secret/*"})), base=base)
    assert [each["uri"] for each in client.result("skills/list")["skills"]] == [
        lead + "open/SKILL.md"]
    for method in "skills/get", "resources/read":
        assert "error" in client.ask(method, {"uri": lead + "secret/SKILL.md"})
        assert not server.heard(method)


def test_a_hub_declares_no_extension_that_it_cannot_route(serve, folder):
    odd = {"com.example/odd": {}}
    relay = serve({name: member(folder, name, skill("x"), extensions=odd).entry() for name in "ab"})
    assert list(Asker(relay).greeting["capabilities"]["extensions"]) == [SKILLS]
    assert "com.example/odd" in Asker(relay, base="/a").greeting["capabilities"]["extensions"]
