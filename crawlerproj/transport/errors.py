"""Failed transfers: the exceptions, and the fault that each libcurl error stands for."""

import errno
import os
import re

import pycurl
from scrapy import exceptions

from crawlerproj.model.fetch import Remedy
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.sightings import Cause


class FetchError(Exception):
    """Each kind is also the exception that Scrapy's own handlers would raise."""

    remedy: Remedy | None = None

    def __init__(self, fault: Fault, status: int | None = None) -> None:
        super().__init__(fault.detail)
        self.fault, self.status = fault, status


class LookupFailed(FetchError, exceptions.CannotResolveHostError): ...


class ConnectionFailed(FetchError, exceptions.DownloadConnectionRefusedError): ...


class TimedOut(FetchError, exceptions.DownloadTimeoutError): ...


class TransferFailed(FetchError, exceptions.DownloadFailedError): ...


class NotSent(FetchError, exceptions.IgnoreRequest): ...


class Stopped(exceptions.IgnoreRequest):
    """The crawl stopped while the request was out."""

    def __init__(self) -> None:
        super().__init__("The crawl was stopped.")


class OutOfDescriptors(NotSent):
    """Our own shortage, which says nothing about the host."""

    def __init__(self) -> None:
        detail = "The process ran out of file descriptors (ulimit -n)."
        super().__init__(Fault("internal", detail, cause=Cause.THIS_PROCESS))


_KINDS: dict[str, type[FetchError]] = {
    "dns": LookupFailed,
    "connect": ConnectionFailed,
    "timeout": TimedOut,
    "tls": TransferFailed,
    "protocol": TransferFailed,
    "too_large": TransferFailed,
    "render": TransferFailed,
    "internal": TransferFailed,
}
_CERTIFICATE_PROBLEMS = (
    ("has expired", "The certificate has expired."),
    ("not yet valid", "The certificate is not valid yet."),
    (
        "in certificate chain|issuer|unable to verify",
        "The certificate is from an unknown authority.",
    ),
    ("self.signed", "The certificate is self-signed."),
    (
        "subject name|subjectaltname|common name|mismatch",
        "The certificate is for the wrong host name.",
    ),
)
_NOT_TLS = re.compile("wrong version number|packet length too long|record layer fail|http request")
_HUNG_UP = re.compile("unexpected eof|ssl_error_syscall|reset by peer|broken pipe|closed abruptly")
_OTHER_VERSION = re.compile("alert protocol version|unsupported protocol")
_WANTS_CERTIFICATE = re.compile("certificate required|alert bad certificate")
_NO_ROUTE = frozenset(
    {errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT}
    | {errno.EACCES, errno.EPERM, errno.EINVAL}  # This machine's firewall or routes give these.
)
_LOCAL_ERRNOS = (errno.EMFILE, errno.ENFILE)

NO_ANSWER = Fault("protocol", "The server closed the connection without answering.", True)
CUT_BODY = Fault("protocol", "The body was cut short.", True)


def error_for(fault: Fault, status: int | None = None) -> FetchError:
    return _KINDS.get(fault.error, NotSent)(fault, status)


def fault_of(error: BaseException) -> Fault | None:
    """Returns None for an exception that is no failure of a download."""
    if isinstance(error, FetchError):
        return error.fault
    for kind, name in (
        (exceptions.CannotResolveHostError, "dns"),
        (exceptions.DownloadConnectionRefusedError, "connect"),
        (exceptions.DownloadTimeoutError, "timeout"),
        (exceptions.DownloadFailedError, "protocol"),
        (exceptions.ResponseDataLossError, "protocol"),
    ):
        if isinstance(error, kind):
            return Fault(name, str(error) or kind.__name__, retryable=True)
    return None


def ignored_fault(error: exceptions.IgnoreRequest) -> Fault:
    return Fault("excluded", f"A middleware ignored it: {str(error) or 'no reason given'}")


def is_out_of_descriptors() -> bool:
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno in _LOCAL_ERRNOS
    return False


WANTS_CERTIFICATE = Fault(
    "tls", "The server wants a client certificate.", cause=Cause.CLIENT_CERTIFICATE
)


def timeout_fault(
    stage: str, seconds: float, no_tls: bool = False, cause: Cause | None = None
) -> Fault:
    return Fault("timeout", f"Timed out after {seconds:g} s {stage}.", True, no_tls, cause)


def curl_fault(
    curl: pycurl.Curl, code: int, message: str, status: int | None, timeout: float, via_proxy: bool
) -> Fault:
    """Returns the fault of a failed transfer. Raises OutOfDescriptors if that was the cause."""
    is_sent = curl.getinfo(pycurl.APPCONNECT_TIME_T) or curl.getinfo(pycurl.REQUEST_SIZE)
    os_error = curl.getinfo(pycurl.OS_ERRNO)
    if not is_sent and (os_error in _LOCAL_ERRNOS or is_out_of_descriptors()):
        raise OutOfDescriptors
    message = message.rstrip(". ")
    match code:
        case pycurl.E_OPERATION_TIMEDOUT if status:
            return timeout_fault("while reading the answer", timeout)
        case pycurl.E_OPERATION_TIMEDOUT if is_sent:
            return timeout_fault("while waiting for an answer", timeout)
        case pycurl.E_OPERATION_TIMEDOUT:
            return timeout_fault("while connecting", timeout, not via_proxy, Cause.NO_CONNECTION)
        case pycurl.E_COULDNT_CONNECT:
            return _connect_fault(os_error, message, via_proxy)
        case pycurl.E_PEER_FAILED_VERIFICATION:
            return certificate_fault(message)
        case pycurl.E_SSL_CONNECT_ERROR:
            return handshake_fault(message)
        case pycurl.E_INTERFACE_FAILED:
            return Fault(
                "connect", f"Could not bind to the local address: {message}.", cause=Cause.NO_ROUTE
            )
        case pycurl.E_URL_MALFORMAT:
            return Fault("invalid_url", f"The URL cannot be sent: {message}.")
        case pycurl.E_GOT_NOTHING:
            return NO_ANSWER
        case pycurl.E_UNSUPPORTED_PROTOCOL:
            return Fault("protocol", "The answer was not HTTP.")
        case pycurl.E_PARTIAL_FILE:
            return CUT_BODY
    if "alert" in message.lower():  # TLS 1.3 refuses a client only after the handshake
        return handshake_fault(message)
    return Fault("protocol", f"The answer could not be read: {message}.", True)


def _connect_fault(os_error: int, message: str, via_proxy: bool) -> Fault:
    reason = os.strerror(os_error).lower() if os_error else message
    if via_proxy:
        return Fault(
            "connect", f"Could not connect to the proxy: {reason}.", True, cause=Cause.PROXY
        )
    cause = Cause.NO_ROUTE if os_error in _NO_ROUTE else None
    if os_error == errno.ECONNREFUSED:
        cause = Cause.REFUSED
    return Fault("connect", f"Could not connect to the host: {reason}.", True, True, cause)


def certificate_fault(message: str) -> Fault:
    for pattern, detail in _CERTIFICATE_PROBLEMS:
        if re.search(pattern, message.lower()):
            return Fault("tls", detail)
    return Fault("tls", f"The certificate was not accepted: {message}.")


def handshake_fault(message: str) -> Fault:
    if _WANTS_CERTIFICATE.search(message.lower()):
        return WANTS_CERTIFICATE
    if _NOT_TLS.search(message.lower()):
        return Fault("tls", "The server does not speak TLS on this port.", no_tls=True)
    if _HUNG_UP.search(message.lower()):
        return Fault("tls", "The server hung up during the TLS handshake.", True, True)
    if _OTHER_VERSION.search(message.lower()):
        detail = "The server has no TLS version that is allowed (see DOWNLOAD_TLS_MIN_VERSION)."
        return Fault("tls", detail)
    return Fault("tls", f"The TLS handshake failed: {message.rpartition(':')[2].strip()}.")
