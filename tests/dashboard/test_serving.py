import pytest

from tests.support.fake import refusal


@pytest.mark.parametrize("path", ["/", "/docs", "/static/js/main.js", "/static/lib/plotly.js"])
def test_files_come_under_a_strict_policy_and_are_revalidated(http, path):
    reply = http.get(path)
    assert reply.status_code == 200
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert reply.headers["content-encoding"] == "gzip"
    assert http.get(path, headers={"accept-encoding": "identity"}).content == reply.content
    assert http.get(path, headers={"if-none-match": reply.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["", "js", "missing.js", "%2e%2e/assets.py", "lib/__init__.py"])
def test_nothing_else_is_served(http, path):
    refusal(http.get(f"/static/{path}"), 404)
