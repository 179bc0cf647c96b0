import pytest

from tests.servers import refused


@pytest.mark.parametrize("path", ["/", "/docs", "/console/index.html", "/console/reference/index.html"])
def test_pages_allow_only_their_own_files(server, path):
    response = server.http.get(path)
    policy = dict(rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; "))
    assert response.headers["content-type"].startswith("text/html")
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"


@pytest.mark.parametrize(
    ("path", "name"), [("chart.js/LICENSE.md", "The MIT License"), ("swagger-ui/LICENSE", "Apache License")]
)
def test_libraries_come_with_their_licences(server, path, name):
    assert name in server.http.get(f"/console/vendor/{path}").text


@pytest.mark.parametrize("path", ["nothing.js", "lib", "%2e%2e/settings.py", "%00", "x" * 300])
def test_only_the_consoles_files_are_served(server, path):
    assert "there is no route" in refused(server.http.get(f"/console/{path}"), 404)


@pytest.mark.parametrize(
    ("path", "allowed"), [("/v1/datasets/iris", "GET, HEAD, PATCH, DELETE"), ("/console/main.js", "GET, HEAD")]
)
def test_a_wrong_method_is_told_all_the_right_ones(server, path, allowed):
    response = server.http.put(path)
    assert "does not take PUT" in refused(response, 405)
    assert response.headers["allow"] == allowed


def test_head_is_answered_without_a_body_and_the_connection_goes_on(server):
    head, whole = server.http.head("/console/main.js", timeout=5), server.http.get("/console/main.js")
    assert (head.status_code, head.content) == (200, b"")
    assert int(head.headers["content-length"]) == len(whole.content)
