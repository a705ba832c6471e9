from tests.cli.conftest import tfr as tfr
