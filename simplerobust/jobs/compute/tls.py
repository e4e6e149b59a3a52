"""Importing this keeps one broken TLS connection from breaking all others of its thread.

Python leaves a broken pipe in OpenSSL's queue of errors, and reports it for the next socket that has nothing to read
(python/cpython issue 148594). Dask serves all its connections on one thread, so one peer that hung up would end a run.
"""

import ssl
from contextlib import suppress

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Socket(ssl.SSLSocket):
    def close(self) -> None:
        super().close()
        with suppress(ssl.SSLError):
            _SPARE.set_ciphers("none")  # refusing this empties the queue


ssl.SSLContext.sslsocket_class = _Socket
