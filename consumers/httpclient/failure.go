package httpclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/hooklog/hooklog/domain"
)

// failure is why no response came, in words for the delivery log. It never wraps
// a library's text, which may quote the request, the response or internal addresses.
type failure string

func (f failure) Error() string { return string(f) }

const (
	errNotHTTP      failure = "the answer is not valid HTTP/1.1; check the scheme and the port"
	errHugeHeaders  failure = "the answer's headers are larger than 64 KiB"
	errOnlyInterims failure = "the receiver kept sending 1xx answers and no final one"
	errBadHeader    failure = "not sent: a header's name or value holds a character that HTTP forbids"
)

// LocalError reports that this node lacked a resource for a connection.
type LocalError string

func (e LocalError) Error() string { return string(e) }

// IsLocalError reports whether err is or wraps a LocalError.
func IsLocalError(err error) bool {
	_, ok := errors.AsType[LocalError](err)
	return ok
}

// asLocalError returns a LocalError if err is a shortage on this node, or else nil.
func asLocalError(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	isShortage := errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.ENOBUFS || errno == syscall.ENOMEM
	if op, ok := errors.AsType[*net.OpError](err); ok && errno == syscall.EADDRNOTAVAIL {
		// No source port is free. For IPv6 it usually means that the node has no such address.
		remote, _ := op.Addr.(*net.TCPAddr)
		isShortage = remote != nil && remote.IP.To4() != nil
	}
	if !isShortage {
		return nil
	}
	return LocalError("could not connect: " + errno.Error())
}

// checkDescriptors returns a LocalError if no file can be opened. A DNS error hides that cause.
func checkDescriptors() error {
	file, err := os.Open(os.DevNull)
	if err != nil {
		return asLocalError(err)
	}
	_ = file.Close()
	return nil
}

func policyFailure(err error) error {
	if rejection, ok := errors.AsType[*domain.Error](err); ok {
		return failure("blocked by the address policy: " + rejection.Detail)
	}
	return failure("blocked by the address policy")
}

func lookupFailure(err error, host string) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && strings.Contains(dns.Err, syscall.EMFILE.Error()) {
		return asLocalError(syscall.EMFILE)
	} else if local := checkDescriptors(); local != nil {
		return local
	}
	reason := "the name server failed"
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		reason = "no such host"
	} else if timedOut(err) {
		reason = "timed out"
	}
	return failure("DNS lookup of " + host + " failed: " + reason)
}

func connectFailure(err error, limit time.Duration) error {
	if local := asLocalError(err); local != nil {
		return local
	}
	if described, ok := errors.AsType[failure](err); ok {
		return described
	}
	if timedOut(err) {
		return failure("timed out: no connection within " + formatTimeout(limit))
	}
	return failure("could not connect: " + describeError(err))
}

func handshakeFailure(err error, limit time.Duration) error {
	if isProtocolAlert(err) {
		return errHTTP2Required
	}
	if timedOut(err) {
		return failure("timed out: no TLS handshake within " + formatTimeout(limit))
	}
	return failure("TLS handshake failed: " + describeError(err))
}

func responseFailure(err error, limit time.Duration) failure {
	if described, ok := errors.AsType[failure](err); ok {
		return described
	}
	if timedOut(err) {
		return failure("timed out: no answer within " + formatTimeout(limit))
	}
	return failure("no answer: " + describeError(err))
}

// DescribeError returns the error of a connection from Dial in a form that suits the delivery log.
func DescribeError(operation string, err error) error {
	return failure(operation + ": " + describeError(err))
}

func formatTimeout(d time.Duration) string { return max(d, 0).Round(10 * time.Millisecond).String() }

func timedOut(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout()
}

func describeError(err error) string {
	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return describeCertificateError(invalid.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the port does not speak TLS"
	}
	// An alert's text is one of crypto/tls's fixed phrases.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return "the receiver sent an alert (" + op.Err.Error() + ")"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the other side closed the connection"
	case timedOut(err):
		return "timed out"
	}
	return "a network or protocol error"
}

func describeCertificateError(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "the certificate is for another host"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "the certificate is not from a trusted authority, or its chain is incomplete"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "the certificate has expired or is not yet valid"
	}
	return "the certificate is not valid"
}
