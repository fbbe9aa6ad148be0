import json
import tomllib
from functools import partial

import pytest

from tests.in_process import run_in
from tests.sources.upstreams import Api, McpUpstream, installed, write_config
from toolcrib import ToolRegistry

SECRET = "sk-literal-secret"


@pytest.fixture
def run(tmp_path):
    return partial(run_in, tmp_path)


@pytest.fixture
def take_over(run, tmp_path):
    def take(servers, *flags, key="mcpServers"):
        (tmp_path / "client.json").write_text(json.dumps({key: servers}))
        return run("import", "client.json", *flags)

    return take


def test_an_imported_server_works_and_importing_again_changes_nothing(take_over, run, tmp_path):
    config = tmp_path / "toolcrib.toml"
    config.write_text("# 我的配置")
    servers = {
        "time": {"command": installed("python/bin/mcp-server-time"), "disabledTools": ["convert_time"]}
    }
    assert take_over(servers).returncode == 0
    written = config.read_text()
    assert written.startswith("# 我的配置\n")
    assert "already has" in take_over(servers).output and config.read_text() == written
    assert json.loads(run("sources", "--json").stdout) == [
        {"name": "time", "problem": None, "tools": 1, "skipped": {}}
    ]


def test_no_credential_is_copied_or_printed(take_over, tmp_path):
    arguments = [
        "--api-key",
        SECRET,
        f"--token={SECRET}",
        f"postgres://ann:{SECRET}@db/x",
        "--no-auth",
        "--port",
        "1",
    ]
    result = take_over(
        {
            "数据 库": {"command": "db", "args": arguments, "env": {"API_KEY": SECRET, "DEBUG": True}},
            "other": {
                "command": "x",
                "env": {"API_KEY": SECRET, "PAT": "${env:MINE}", "B": "${input:b-key}"},
            },
            "web": {
                "url": f"http://127.0.0.1/mcp?key={SECRET}&v=2",
                "headers": {"Authorization": f"Bearer {SECRET}"},
            },
        },
        key="servers",
    )
    written = (tmp_path / "toolcrib.toml").read_text(encoding="utf-8")
    assert SECRET not in written + result.output and "Set WEB_TOKEN" in result.output
    assert tomllib.loads(written)["sources"] == {
        "数据-库": {
            "command": [
                *("db", "--api-key", "${MCP_API_KEY}", "--token=${MCP_TOKEN}"),
                *("postgres://ann:${MCP_PASSWORD}@db/x", "--no-auth", "--port", "1"),
            ],
            "env": {"API_KEY": "${API_KEY}", "DEBUG": "true"},
        },
        "other": {
            "command": ["x"],
            "env": {"API_KEY": "${OTHER_API_KEY}", "PAT": "${MINE}", "B": "${b_key}"},
        },
        "web": {
            "url": "http://127.0.0.1/mcp?key=${WEB_KEY}&v=2",
            "headers": {"Authorization": "Bearer ${WEB_TOKEN}"},
        },
    }


def test_what_cannot_be_taken_over_is_skipped_with_a_reason(take_over, tmp_path):
    servers = {
        "off": {"command": "x", "disabled": True},
        "shell": {"command": "cd app && node x.js"},
        "quote": {"command": "node 'x.js"},
        "self": {"command": "uvx", "args": ["toolcrib", "mcp"]},
        "odd": {"command": "x", "args": "--flag"},
        "empty": {},
        "socket": {"type": "ws", "url": "ws://127.0.0.1/mcp"},
        "fine": {"command": "C:\\bin\\x.exe"},
    }
    report = json.loads(take_over(servers, "--dry-run", "--json").stdout)
    assert report["skipped"].keys() == servers.keys() - {"fine"} and "&&" in report["skipped"]["shell"]
    assert tomllib.loads(take_over(servers, "--dry-run").stdout) == {
        "sources": {"fine": {"command": ["C:\\bin\\x.exe"]}}
    }
    assert not (tmp_path / "toolcrib.toml").exists()
    assert "lists no MCP servers" in take_over(servers, key="other").error


@pytest.fixture
def imported(run, tmp_path):
    def read(content, name="client.json"):
        text = content if isinstance(content, str) else json.dumps({"mcpServers": {"s": content}})
        (tmp_path / name).write_text(text, encoding="utf-8")
        return json.loads(run("import", name, "--dry-run", "--json").stdout)

    return read


@pytest.mark.parametrize("name", ["mcp.json", "mcp.jsonc"])
@pytest.mark.parametrize("head", ["", "// 文档组\n"])
def test_a_file_may_have_comments_and_trailing_commas(imported, name, head):
    text = head + '{"servers": {/* old */ "wiki": {"type": "sse", "url": "http://127.0.0.1//a,}",},},} // end'
    assert imported(text, name)["sources"] == {"wiki": {"url": "http://127.0.0.1//a,}"}}


def test_a_broken_file_is_refused_with_its_line(run, tmp_path):
    (tmp_path / "mcp.json").write_text('{\n// note\n"servers": {"a": }}')
    assert "line 3" in run("import", "mcp.json").error


def test_the_config_of_codex_is_read(imported):
    text = """
        [mcp_servers.clock]
        command = "clock"
        env_vars = ["TZ"]
        enabled_tools = ["now"]
        disabled_tools = ["set"]
        startup_timeout_sec = 20
        tool_timeout_sec = 1.5
        required = true
        [mcp_servers.web]
        url = "http://127.0.0.1/mcp"
        bearer_token_env_var = "WEB"
        http_headers = { X-Region = "华东" }
        env_http_headers = { X-Team = "TEAM" }
    """
    report = imported(text, "config.toml")
    assert report["sources"]["clock"] == {
        "command": ["clock"],
        "env": {"TZ": "${TZ:-}"},
        "include": ["now"],
        "exclude": ["set"],
        "connect_timeout_seconds": 20,
        "timeout_seconds": 1.5,
    }
    headers = {"X-Region": "华东", "X-Team": "${TEAM}", "Authorization": "Bearer ${WEB}"}
    assert report["sources"]["web"]["headers"] == headers
    assert report["left_out"] == {"clock": ["required"]} and report["variables"].keys() == {"WEB", "TEAM"}


def test_what_gemini_switches_off_stays_off(imported):
    servers = {"a": {"command": "a", "includeTools": [], "excludeTools": ["drop"]}, "b": {"command": "b"}}
    report = imported(json.dumps({"mcp": {"excluded": ["b"]}, "mcpServers": servers}))
    assert report["sources"] == {"a": {"command": ["a"], "include": [], "exclude": ["drop"]}}


def test_opencodes_first_layout_is_read(imported):
    text = """{
      "mcp": { // 本地
        "servers": {
          "type": "local", "command": ["my notes", "a && b", "--token", "{env:NOTES}"],
          "environment": {"SITE": "华北", "KEY": "{file:~/.keys/notes.txt}"}, "timeout": 5000,
        },
        "wiki": {"type": "remote", "url": "http://127.0.0.1", "oauth": false,
                 "headers": {"X-Key": "{env:WIKI}"}},
        "off": {"type": "remote", "url": "http://127.0.0.1", "enabled": false},
      },
    }"""
    report = imported(text, "opencode.jsonc")
    assert report["sources"] == {
        "servers": {
            "command": ["my notes", "a && b", "--token", "${NOTES}"],
            "env": {"SITE": "华北", "KEY": "${SERVERS_NOTES}"},
        },
        "wiki": {"url": "http://127.0.0.1", "headers": {"X-Key": "${WIKI}"}},
    }
    assert report["variables"].keys() == {"NOTES", "SERVERS_NOTES", "WIKI"}
    assert (report["skipped"], report["left_out"]) == ({"off": "it is disabled"}, {"servers": ["timeout"]})


def test_opencodes_second_layout_is_read(imported):
    servers = {
        "a": {"type": "local", "command": ["a"], "timeout": {"execution": 1500, "catalog": 9}},
        "off": {"type": "local", "command": ["b"], "disabled": True},
    }
    report = imported(
        json.dumps({"mcp": {"timeout": {"startup": 30000, "execution": 1}, "servers": servers}})
    )
    assert report["sources"] == {
        "a": {"command": ["a"], "connect_timeout_seconds": 30, "timeout_seconds": 1.5}
    }
    assert report["left_out"] == {"a": ["timeout.catalog"]}


@pytest.mark.parametrize(
    ("switches", "choice"),
    [
        ({"tools": {"git": False}}, None),
        ({"tools": {"gi*": False}}, None),
        ({"permission": "deny"}, None),
        ({"permission": {"git_*": {"*": "deny"}}}, None),
        ({"tools": {"github_*": False, "bash": False}, "permission": {"git_log": "ask"}}, {"risk": "high"}),
        ({"tools": {"git_push": False, "git_*": True}}, {}),
        ({"tools": {"git_push": False}}, {"exclude": ["push"]}),
        ({"permission": {"*_push": "deny"}}, {"exclude": ["*_push", "push"]}),
        ({"permission": {"*": "deny", "git_log": "allow"}}, {"include": ["log"]}),
        (
            {"permission": {"g*_drop_*": "deny", "git?merge": "deny"}},
            {"exclude": ["*_drop_*", "drop_*", "merge"]},
        ),
        ({"permission": {"git_rm*": "deny", "git_rm?": "allow"}}, {"exclude": ["rm*"]}),
        ({"permission": {"*": "deny", "git_g*": "allow"}}, {"include": ["git__g*"]}),
        (
            {"permissions": [7, {"action": "git_push", "resource": "*", "effect": "deny"}]},
            {"exclude": ["push"]},
        ),
    ],
)
def test_tools_that_opencode_switches_off_stay_off(imported, switches, choice):
    report = imported(json.dumps({"mcp": {"git": {"type": "local", "command": ["g"]}}} | switches))
    assert report["sources"].get("git") == (None if choice is None else {"command": ["g"]} | choice)


def zed(**permissions):
    return {"agent": {"tool_permissions": permissions}}


@pytest.mark.parametrize(
    ("own", "rest", "choice"),
    [
        ({}, zed(default="deny"), None),
        (
            {},
            zed(default="deny", tools={"mcp:git:log": {"default": "allow"}, "mcp:git:x": {}}),
            {"include": ["log"]},
        ),
        (
            {},
            zed(tools={"mcp:git:push": {"default": "allow", "always_deny": [{"pattern": ".*"}]}}),
            {"exclude": ["push"]},
        ),
        ({"excludeTools": ["rm"]}, {"tools": {"git_push": False}}, {"exclude": ["push", "rm"]}),
        ({"includeTools": ["log", "rm"]}, {"tools": {"*": False, "git_l*": True}}, {"include": ["log"]}),
        ({"includeTools": ["log"], "enabled_tools": ["log", "rm"]}, {}, {"include": ["log"]}),
        ({"disabled": "true"}, {}, None),
        ({"enabled": 0}, {}, None),
    ],
)
def test_every_denial_of_a_servers_tools_holds(imported, own, rest, choice):
    report = imported(json.dumps({"context_servers": {"git": {"command": "g"} | own}} | rest))
    assert report["sources"].get("git") == (None if choice is None else {"command": ["g"]} | choice)
    assert not report["not_enforced"]


@pytest.mark.parametrize(
    ("rest", "place"),
    [
        ({"permission": {"git_push": {"*": "allow", "main": "deny"}}}, "permission.git_push"),
        (
            {"permissions": [{"action": "git_push", "resource": "main", "effect": "deny"}]},
            "permissions.git_push",
        ),
        ({"agent": {"build": {"tools": {"git_push": False, "bash": False}}}}, "agent.build.tools.git_push"),
        ({"mode": {"plan": {"permission": {"*": "deny"}}}}, "mode.plan.permission.*"),
        ({"agent": {"always_allow_tool_actions": False}}, "agent.always_allow_tool_actions"),
        ({"agent": {"profiles": {"safe": {"enable_all_context_servers": False}}}}, "agent.profiles.safe"),
        (
            {
                "agent": {
                    "profiles": {
                        "p": {
                            "enable_all_context_servers": True,
                            "context_servers": {"git": {"tools": {"rm": False}}},
                        }
                    }
                }
            },
            "agent.profiles.p",
        ),
        ({"tools": {"exclude": ["push"]}}, "tools.exclude"),
        ({"excludeMCPServers": ["git"]}, "excludeMCPServers"),
        ({"permissions": {"deny": ["mcp__git__push"]}}, "permissions.deny"),
        (
            {"projects": {"/a": {"disabledMcpServers": ["git"], "allowedTools": []}}},
            "projects./a.disabledMcpServers",
        ),
        ({"approval_policy": "untrusted"}, "approval_policy"),
        (
            {"files.exclude": {"a": True}, "agent": {"build": {"tools": {"git_*": True, "web_*": False}}}},
            None,
        ),
        (zed(default="allow", tools={"terminal": {"default": "confirm"}}), None),
    ],
)
def test_a_restriction_that_is_not_carried_over_is_named(imported, run, rest, place):
    report = imported(json.dumps({"mcpServers": {"git": {"command": "g"}}} | rest))
    assert report["not_enforced"] == ({"git": [place]} if place else {})
    assert (f"Not enforced for git: {place}. " in run("import", "client.json").output) == bool(place)


@pytest.mark.parametrize(
    ("rest", "risk"),
    [
        ({"permission": {"git_*": "ask", "bash": "ask"}}, "high"),
        ({"permission": "ask"}, "high"),
        ({"permission": {"*": "ask", "git_log": "allow"}}, "high"),
        ({"permission": {"*": "ask", "git_*": "allow"}}, None),
        ({"permission": {"git_push": {"*": "allow", "main": "deny"}}}, "high"),
        (zed(default="confirm"), "high"),
        (zed(tools={"mcp:git:x": {"default": "confirm"}}), "high"),
        (zed(tools={"mcp:git:x": {"always_confirm": [{}]}}), "high"),
        (zed(default="allow", tools={"terminal": {"default": "confirm"}}), None),
    ],
)
def test_what_the_client_asks_about_needs_approval(imported, rest, risk):
    report = imported(json.dumps({"mcpServers": {"git": {"command": "g"}}} | rest))
    assert (report["sources"]["git"].get("risk"), bool(report["to_do"])) == (risk, bool(risk))


def test_a_read_only_tool_that_the_client_asks_about_waits_once_it_is_imported(run, tmp_path):
    servers = {"time": {"type": "local", "command": [installed("python/bin/mcp-server-time")]}}
    (tmp_path / "client.json").write_text(json.dumps({"mcp": servers, "permission": {"*_time": "ask"}}))
    assert "all its tools need approval" in run("import", "client.json").output
    with ToolRegistry.from_config(tmp_path / "toolcrib.toml") as registry:
        assert registry.execute("time__get_current_time", {"timezone": "UTC"}).status == "pending"


def test_the_servers_of_a_second_list_are_named(imported):
    a, b = {"command": "a"}, {"command": "b"}
    lists = {"mcp": {"servers": {}, "a": b}, "mcpServers": {"a": a}, "context_servers": {"a": b, "b": b}}
    report = imported(json.dumps(lists))
    assert report["sources"] == {"a": {"command": ["a"]}}
    assert list(report["skipped"]) == ["a in mcp", "a in context_servers", "b in context_servers"]


@pytest.mark.parametrize("key", ["authorizationUrl", "tokenUrl", "issuer", "resource", "audience"])
@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1/?client_secret=madeup",
        "http://a:4321@127.0.0.1",
        "http://127.0.0.1/?key=${K:-madeup}",
    ],
)
def test_no_secret_in_a_url_of_an_oauth_block_is_copied(imported, key, url):
    block = {
        "clientId": "id",
        "authorizationUrl": "http://127.0.0.1",
        "tokenUrl": "http://127.0.0.1",
        key: url,
    }
    report = imported({"url": url, "oauth": block})
    assert report["sources"] and "madeup" not in str(report) and "4321" not in str(report)


def test_the_settings_of_zed_are_read(imported):
    text = """// Zed settings
    {
      "agent": {"tool_permissions": {"tools": {"mcp:new:drop": {"default": "deny"}, "mcp:old:x": {}}}},
      "context_servers": {
        "new": {"source": "custom", "command": "db", "args": ["-r"], "env": null, "enabled": true},
        "old": {"command": {"path": "db", "args": ["-r"], "env": {"API_KEY": "madeup"}}, "settings": {}},
        "web": {"url": "http://127.0.0.1", "headers": {"Authorization": "Bearer madeup"}},
        "off": {"command": "db", "enabled": false},
        "extension": {"settings": {"token": "madeup"}},
      },
    }"""
    report = imported(text, "settings.json")
    assert report["sources"] == {
        "new": {"command": ["db", "-r"], "exclude": ["drop"]},
        "old": {"command": ["db", "-r"], "env": {"API_KEY": "${API_KEY}"}},
        "web": {"url": "http://127.0.0.1", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
    }
    assert (list(report["skipped"]), report["left_out"]) == (["off", "extension"], {})
    assert "extension of Zed" in report["skipped"]["extension"]


CLIENT = {"issuer": "${S_ISSUER}", "client_id": "id", "client_secret": "${S_CLIENT_SECRET}"}
ISSUER = "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"oauth": {}}, {}),
        ({"auth": "oauth"}, {}),
        (
            {"oauth": {"clientId": "id", "clientSecret": SECRET, "scope": "a b"}},
            CLIENT | {"scopes": ["a", "b"]},
        ),
        ({"oauth": {"client_id": "id", "client_secret": 1234}}, CLIENT),
        ({"oauth": {"client_id": "id", "client_secret": f"${{X:-{SECRET}}}"}}, CLIENT),
        (
            {"auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "${env:MINE}"}},
            CLIENT | {"client_secret": "${MINE}"},
        ),
        ({"scopes": ["a"], "oauth_resource": "api://x"}, {"scopes": ["a"], "resource": "api://x"}),
        (
            {
                "oauth": {
                    "clientId": "id",
                    "authServerMetadataUrl": f"{ISSUER}/t/.well-known/openid-configuration",
                }
            },
            {"client_id": "id", "issuer": f"{ISSUER}/t"},
        ),
        (
            {"oauth": {"clientId": "id", "authorizationUrl": ISSUER, "tokenUrl": ISSUER, "audiences": ["x"]}},
            {"client_id": "id", "authorization_url": ISSUER, "token_url": ISSUER}
            | {"authorization_params": {"audience": "x"}},
        ),
    ],
)
def test_an_oauth_block_becomes_settings_that_load(given, written, take_over, run, tmp_path, monkeypatch):
    with Api() as api:
        api.answer = lambda seen: (401, {}, b"")
        said = take_over({"s": {"url": api.url} | given}).output
        config = (tmp_path / "toolcrib.toml").read_text()
        assert tomllib.loads(config)["sources"]["s"] == {"url": api.url, "auth": "oauth"} | written
        assert SECRET not in said and "Not carried" not in said and "toolcrib login s" in said
        for name in ("TOOLCRIB_ENCRYPTION_KEY", "S_CLIENT_SECRET", "MINE"):
            monkeypatch.setenv(name, "k" * 32)
        monkeypatch.setenv("S_ISSUER", api.url)
        assert "nobody has connected" in run("sources").output


@pytest.mark.parametrize(
    ("given", "auth", "left_out"),
    [
        ({"oauth": {"enabled": False, "clientId": "id"}}, None, None),
        ({"oauth": {"clientId": "id"}, "headers": {"authorization": "x"}}, None, ["oauth"]),
        (
            {"oauth": {"scopes": ["a"]}, "authProviderType": "google_credentials"},
            None,
            ["oauth", "authProviderType"],
        ),
        (
            {"oauth": {"clientSecret": SECRET, "callbackPort": 1}},
            "oauth",
            ["oauth.clientSecret", "oauth.callbackPort"],
        ),
    ],
)
def test_oauth_settings_that_cannot_be_used_are_left_out(imported, given, auth, left_out):
    report = imported({"url": "http://127.0.0.1"} | given)
    assert (report["sources"]["s"].get("auth"), report["left_out"].get("s")) == (auth, left_out)
    assert SECRET not in str(report)


def test_every_setting_that_is_not_carried_over_is_named(take_over):
    entry = {"type": "http", "url": "http://127.0.0.1", "autoApprove": ["x"], "env": {"A": "1"}, "oauth": {}}
    assert "Not carried over for s: autoApprove, env." in take_over({"s": entry}).output


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("npx -y docs@latest", ["npx", "-y", "docs@latest"]),
        ("node dist/index.js '我的 文档'", ["node", "dist/index.js", "我的 文档"]),
        ("/Applications/My App/server", ["/Applications/My App/server"]),
        ("/opt/none/python3 server.py", ["/opt/none/python3", "server.py"]),
        (r"C:\Program Files\node.exe D:\a.js", [r"C:\Program Files\node.exe", r"D:\a.js"]),
        (r'"C:\Program Files\x" --stdio', [r"C:\Program Files\x", "--stdio"]),
        ("./my server", ["./my server"]),
        ("./my server start", ["./my server", "start"]),
        ("server --api-key abc", ["server", "--api-key", "${S_API_KEY}"]),
    ],
)
def test_a_command_line_is_split_but_a_path_is_not(imported, tmp_path, line, words):
    (tmp_path / "my server").touch()
    assert imported({"command": line, "args": ["last"]})["sources"]["s"]["command"] == [*words, "last"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("X-Api-Key: madeup", "X-Api-Key: ${S_X_API_KEY}"),
        ("--header=Authorization:madeup", "--header=Authorization:${S_AUTHORIZATION}"),
        ("Authorization: Bearer madeup", "Authorization: Bearer ${S_TOKEN}"),
        ("--url=http://127.0.0.1/?ak=madeup&v=2", "--url=http://127.0.0.1/?ak=${S_AK}&v=2"),
        ("http://127.0.0.1/0a1b2c3d4e5f67/sse", "http://127.0.0.1/${S_KEY}/sse"),
        ("http://127.0.0.1/s/MadeUp0123456789MadeUpXyz==/mcp", "http://127.0.0.1/s/${S_KEY}/mcp"),
        ("http://127.0.0.1/01234567-0123-0123-0123-0123456789ab", "http://127.0.0.1/${S_KEY}"),
        ('{"apiKey": "madeup", "city": "北京"}', '{"apiKey": "${S_APIKEY}", "city": "北京"}'),
        ("X-Api-Key:${MINE}", None),
        ("postgres://ann@corp:made@up@db/x?to=a@b", "postgres://ann@corp:${S_PASSWORD}@db/x?to=a@b"),
        ("http://MadeUp0123456789MadeUpXyz@127.0.0.1/mcp", "http://${S_KEY}@127.0.0.1/mcp"),
        ("Server=db;Password=made up;Database=x;", "Server=db;Password=${S_PASSWORD};Database=x;"),
        ("COOKIE=a=made;b=up", "COOKIE=${COOKIE}"),
        ("postgres://ann@db/x", None),
        ("X-Region: north", None),
        ("http://127.0.0.1/v1beta1/streamable-http-2025-03-26/mcp?toolsets=documentation", None),
    ],
)
def test_a_key_is_found_wherever_it_stands(imported, given, written):
    assert imported({"command": "x", "args": [given]})["sources"]["s"]["command"] == ["x", written or given]


def test_a_variable_is_filled_in_or_asked_for(imported, tmp_path):
    report = imported(
        {"command": "x", "args": ["${workspaceFolderBasename}${/}a", "${NEVER_SET}", "${PATH}"]}
    )
    assert report["sources"]["s"]["command"] == ["x", f"{tmp_path.name}/a", "${NEVER_SET}", "${PATH}"]
    assert report["variables"] == {"NEVER_SET": "s"}


def test_the_servers_of_single_projects_are_named(imported):
    report = imported(
        json.dumps({"mcpServers": {}, "projects": {"/shop": {"mcpServers": {"db": {}}}, "/b": {}}})
    )
    assert list(report["skipped"]) == ["db in /shop"]


def test_an_env_file_stays_where_it_is_and_reaches_the_server(take_over, run, tmp_path):
    (tmp_path / ".env").write_text(f'# 站点\nexport SITE="华北"\nAPI_TOKEN={SECRET}\nMODE=file\n', "utf-8")
    program, *args = McpUpstream(tmp_path).command
    entry = {"command": program, "args": args, "envFile": "${workspaceFolder}/.env", "env": {"MODE": "own"}}
    take_over({"up": entry})
    assert SECRET not in (tmp_path / "toolcrib.toml").read_text("utf-8")
    env = json.loads(run("call", "up__about", "{}", "--json").stdout)["value"]["env"]
    assert (env["SITE"], env["MODE"], env["API_TOKEN"]) == ("华北", "own", "[redacted]")


def test_only_the_reviewed_version_is_accepted(run, tmp_path):
    def publish(summary):
        paths = {"/pets": {"get": {"operationId": "list", "summary": summary}}}
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))

    with Api() as api:
        write_config(tmp_path, {"pets": {"openapi": "api.json", "base_url": api.url}})
        publish("List pets.")
        assert "Nothing is held" in run("changes", "list").output
        publish("列出宠物。\x1b[2K")
        shown = run("changes", "list").output
        assert "- List pets." in shown and "+ 列出宠物。\\u{001B}[2K" in shown
        assert "toolcrib changes accept pets__list 2" in shown
        publish("Something else.")
        assert "is withdrawn" in run("changes", "accept", "pets__list", "2").error
        assert run("call", "pets__list", "{}").returncode == 1 and not api.seen
        publish("列出宠物。\x1b[2K")
        (held,) = json.loads(run("changes", "list", "--json").stdout)
        assert (held["version"], held["accepted"]["version"], held["served"]) == ("2", "1", True)
        assert run("changes", "accept", "pets__list", "2").returncode == 0
        assert run("call", "pets__list", "{}").returncode == 0
        assert "not held" in run("changes", "accept", "pets__list", "1").error
