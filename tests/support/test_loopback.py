import pytest

from tests.support.loopback import outside_host


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "::1", "localhost", b"localhost", None])
def test_loopback_may_be_looked_up(host):
    assert outside_host("socket.getaddrinfo", (host, 443, 0, 0, 0)) is None


@pytest.mark.parametrize("host", ["192.0.2.1", "east.sandbox.invalid", "localhost.invalid"])
def test_other_hosts_may_be_neither_looked_up_nor_dialled(host):
    assert outside_host("socket.getaddrinfo", (host, 443, 0, 0, 0)) == host
    assert outside_host("socket.connect", (None, (host, 443))) == host


def test_a_unix_socket_is_local():
    assert outside_host("socket.connect", (None, "some.sock")) is None
