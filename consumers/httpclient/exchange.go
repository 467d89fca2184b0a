package httpclient

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hooklog/hooklog/domain"
)

// Receivers choose the size and speed of a response, so all of it is bounded.
const (
	// usualHeadBytes is what a waiting attempt holds; maxHeadBytes, what it may grow to.
	usualHeadBytes = 4 << 10
	maxHeadBytes   = 64 << 10
	// maxKeptHeadBytes bounds the headers handed to the delivery log. Those that
	// do not fit are left out, and long ones may fill only half, so that cookies
	// do not crowd out a Retry-After.
	maxKeptHeadBytes = 8 << 10
	longHeaderBytes  = 128
	// maxInterims is how many 1xx responses may precede the final one.
	maxInterims = 16
	// maxDrainBytes is how much excess body is read to keep the connection.
	maxDrainBytes = 64 << 10
	// excerptTimeout is how long the body has after the headers, and fullBodyTimeout the
	// same for a caller that asked for more than an excerpt.
	excerptTimeout  = 500 * time.Millisecond
	fullBodyTimeout = 3 * time.Second
	// A read that takes less than immediateReadTime did not wait for the receiver.
	immediateReadTime = 50 * time.Microsecond
)

// exchange is the state of one Post. Exchanges are pooled for their buffers.
type exchange struct {
	exchangeState
	out    []byte
	copier headerCopier
	in     *bufio.Reader
	header fasthttp.ResponseHeader
}

type exchangeState struct {
	request  Request
	deadline time.Time
	tail     []byte

	conn     *conn
	received int
	// bodyTimeout, when set, shortens the deadline at the next read. Most responses
	// arrive in one piece and never pay for that.
	bodyTimeout time.Duration
	reusable    bool
}

var exchanges = sync.Pool{New: func() any {
	x := &exchange{in: bufio.NewReaderSize(nil, usualHeadBytes)}
	x.header.DisableNormalizing()
	x.header.SetNoDefaultContentType(true)
	return x
}}

func newExchange(r Request, deadline time.Time) *exchange {
	x := exchanges.Get().(*exchange)
	x.request, x.deadline = r, deadline
	return x
}

func (x *exchange) release() {
	x.exchangeState = exchangeState{}
	exchanges.Put(x)
}

// Read counts the bytes received, and applies bodyTimeout.
func (x *exchange) Read(p []byte) (int, error) {
	if x.bodyTimeout > 0 {
		if soon := time.Now().Add(x.bodyTimeout); soon.Before(x.deadline) {
			_ = x.conn.SetReadDeadline(soon)
		}
		x.bodyTimeout = 0
	}
	n, err := x.conn.Read(p)
	x.received += n
	return n, err
}

// run sends the request on c and reads the response.
func (x *exchange) run(c *conn) (domain.Response, error) {
	x.conn, x.received, x.bodyTimeout = c, 0, 0
	x.in.Reset(x)
	// A receiver may return 401 or 413 and close before reading the whole body,
	// so a failed write is still followed by a read.
	writeErr := c.SetDeadline(x.deadline)
	if writeErr == nil {
		_, writeErr = c.Write(x.out)
	}
	if writeErr == nil && x.tail != nil {
		return x.readWhileWritingTail()
	}
	// The response cannot have come yet. On a busy node it often has after other
	// goroutines have run, which saves a failed read and a wake-up.
	runtime.Gosched()
	readStart := time.Now()
	response, err := x.readResponse()
	response.Immediate = time.Since(readStart) < immediateReadTime
	x.reusable = x.reusable && writeErr == nil
	return response, err
}

// readWhileWritingTail gets the response even if the receiver stops reading a large body.
func (x *exchange) readWhileWritingTail() (domain.Response, error) {
	written := make(chan error, 1)
	go func() {
		_, err := x.conn.Write(x.tail)
		written <- err
	}()
	response, err := x.readResponse()
	// A receiver that responded with a success may still be reading.
	if !response.OK() {
		_ = x.conn.SetWriteDeadline(time.Now())
	}
	x.reusable = <-written == nil && x.reusable
	return response, err
}

func (x *exchange) readResponse() (domain.Response, error) {
	in, err := x.readFinalHead()
	if err != nil {
		head, _ := in.Peek(in.Buffered())
		if isHTTP2Preface(head) {
			return domain.Response{}, errHTTP2Required
		}
		if match := statusLine.FindSubmatch(head); match != nil && errors.Is(err, errNotHTTP) {
			status, _ := strconv.Atoi(string(match[1]))
			return x.readUnusualResponse(in, status)
		}
		return domain.Response{}, err
	}
	for name, value := range x.header.All() {
		x.copier.add(name, value)
	}
	response := domain.Response{Status: x.header.StatusCode(), Headers: x.copier.flush()}
	var whole bool
	response.Body, whole = x.readBody(in)
	x.reusable = whole && !x.header.ConnectionClose() && in.Buffered()+x.in.Buffered() == 0
	return response, nil
}

// readFinalHead reads past any 1xx. It returns the reader that holds the rest.
func (x *exchange) readFinalHead() (*bufio.Reader, error) {
	in := x.in
	for interims := 0; interims <= maxInterims; {
		err := bufferHead(in)
		if err == nil && x.header.Read(in) != nil {
			err = errNotHTTP
		}
		status, overflow := x.header.StatusCode(), errors.Is(err, bufio.ErrBufferFull)
		switch {
		case err == nil && status < http.StatusContinue:
			return in, errNotHTTP
		case err == nil && (status >= http.StatusOK || status == http.StatusSwitchingProtocols):
			return in, nil
		case err == nil:
			interims++
		case overflow && in == x.in:
			in = bufio.NewReaderSize(x.in, maxHeadBytes)
		case overflow:
			return in, errHugeHeaders
		default:
			return in, err
		}
	}
	return in, errOnlyInterims
}

// bufferHead reads until in holds a whole response head. It returns errNotHTTP
// unless that ends in CRLF CRLF, for which fasthttp would wait forever.
func bufferHead(in *bufio.Reader) error {
	for lineStart, searched, lineCount := 0, 0, 0; ; {
		if _, err := in.Peek(searched + 1); err != nil {
			return err
		}
		b, _ := in.Peek(in.Buffered())
		length := bytes.IndexByte(b[searched:], '\n') + 1
		if length == 0 {
			searched = len(b)
			continue
		}
		searched += length
		line := b[lineStart:searched]
		isBlank := len(line) == 1 || string(line) == "\r\n"
		switch lineStart = searched; {
		case isBlank && lineCount == 0: // left by an earlier response
		case isBlank && bytes.HasSuffix(b[:searched], []byte("\r\n\r\n")):
			return nil
		case isBlank, lineCount == 0 && !bytes.HasPrefix(line, []byte("HTTP/")):
			return errNotHTTP
		default:
			lineCount++
		}
	}
}

var statusLine = regexp.MustCompile(`^HTTP/1\.\d +([1-9]\d\d)\s`)

// readUnusualResponse uses net/http for a response that fasthttp rejects, such as
// one with bare line feeds. If that fails too, the status alone counts: failing
// the attempt would repeat a webhook that the receiver has accepted.
func (x *exchange) readUnusualResponse(in io.Reader, status int) (domain.Response, error) {
	limited := bufio.NewReader(io.LimitReader(in, int64(maxHeadBytes+x.request.MaxBody)))
	for range maxInterims {
		received, err := http.ReadResponse(limited, nil)
		switch {
		case err != nil && status < http.StatusOK:
			return domain.Response{}, errNotHTTP
		case err != nil:
			return domain.Response{Status: status}, nil
		case received.StatusCode >= http.StatusOK:
			x.bodyTimeout = x.getBodyTimeout()
			return x.convertResponse(received), nil
		}
	}
	return domain.Response{}, errOnlyInterims
}

// convertResponse reads the start of the body. The status has settled the attempt,
// so an error only truncates it.
func (x *exchange) convertResponse(received *http.Response) domain.Response {
	for _, name := range slices.Sorted(maps.Keys(received.Header)) {
		for _, value := range received.Header[name] {
			x.copier.add([]byte(name), []byte(value))
		}
	}
	body, _ := io.ReadAll(io.LimitReader(received.Body, int64(x.request.MaxBody)))
	return domain.Response{Status: received.StatusCode, Headers: x.copier.flush(), Body: body}
}

// headerCopier copies a response's headers, all into one string.
type headerCopier struct {
	text []byte
	// lengths holds the length of each name and value in text.
	lengths [][2]int
}

func (c *headerCopier) add(name, value []byte) {
	size, capacity := len(name)+len(value), maxKeptHeadBytes
	if size > longHeaderBytes {
		capacity /= 2
	}
	if len(c.text)+size <= capacity {
		c.text, c.lengths = append(append(c.text, name...), value...), append(c.lengths, [2]int{len(name), len(value)})
	}
}

// flush returns the headers added since the last call.
func (c *headerCopier) flush() domain.Headers {
	text := string(c.text)
	headers := make(domain.Headers, len(c.lengths))
	for i, length := range c.lengths {
		end := length[0] + length[1]
		headers[i], text = domain.Header{Name: text[:length[0]], Value: text[length[0]:end]}, text[end:]
	}
	c.text, c.lengths = c.text[:0], c.lengths[:0]
	return headers
}

// chunked is fasthttp's content length for a chunked body. Any other negative
// length is a body that runs until the connection closes.
const chunked = -1

// readBody returns the start of the body, and whether it read to the end of the
// response. The status has settled the attempt, so an error only cuts it short.
func (x *exchange) readBody(in *bufio.Reader) (body []byte, whole bool) {
	length, keep := x.header.ContentLength(), x.request.MaxBody
	switch status := x.header.StatusCode(); {
	case status == http.StatusSwitchingProtocols:
		return nil, false
	case length == 0, status == http.StatusNoContent, status == http.StatusNotModified:
		return nil, length <= 0 && length != chunked
	case length > 0 && length <= in.Buffered():
		all, _ := in.Peek(length)
		body = bytes.Clone(all[:min(length, keep)])
		_, err := in.Discard(length)
		return body, err == nil
	}
	x.bodyTimeout = x.getBodyTimeout()
	return streamBody(in, length, keep)
}

func (x *exchange) getBodyTimeout() time.Duration {
	if x.request.MaxBody > domain.MaxResponseExcerpt {
		return fullBodyTimeout
	}
	return excerptTimeout
}

func streamBody(in *bufio.Reader, length, keep int) (body []byte, whole bool) {
	var source io.Reader = in
	if length == chunked {
		source = httputil.NewChunkedReader(in)
	} else if length > 0 {
		source = io.LimitReader(in, int64(length))
	}
	body, err := io.ReadAll(io.LimitReader(source, int64(keep)))
	if err != nil || length < chunked || length-keep > maxDrainBytes {
		return body, false
	}
	drained, err := io.CopyN(io.Discard, source, maxDrainBytes+1)
	if !errors.Is(err, io.EOF) {
		return body, false
	}
	if length != chunked {
		return body, len(body)+int(drained) == length
	}
	// Trailers are rare enough to cost the connection.
	end, err := in.ReadSlice('\n')
	return body, err == nil && string(end) == "\r\n"
}
