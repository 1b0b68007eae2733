import ssl

from tokmend_workers.celery_app import create_celery


def client_options(url):
    """What Celery would connect with. No connection is made."""
    connection = create_celery(url).connection_for_read()
    return connection.hostname, connection.virtual_host, connection.password, connection.ssl


def test_celery_reaches_the_same_database_as_the_job_store():
    assert client_options("redis://:p%40ss@localhost/3")[:3] == ("localhost", "3", "p@ss")
    broker = create_celery("unix:///run/redis.sock?db=2").conf.broker_url
    assert broker == "redis+socket:///run/redis.sock?virtual_host=2"


def test_certificates_are_checked_unless_the_url_says_otherwise():
    assert client_options("rediss://localhost")[3]["ssl_cert_reqs"] == ssl.CERT_REQUIRED
    unchecked = client_options("rediss://localhost?ssl_cert_reqs=none")
    assert unchecked[3]["ssl_cert_reqs"] == ssl.CERT_NONE
