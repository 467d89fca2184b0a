package limits

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// slowClientCount is more than the server has room for, were each given all that it announces.
const slowClientCount = 24

// openSlowConnection sends text to the server and leaves the connection open.
func openSlowConnection(s *testutil.Server, text string) net.Conn {
	s.T.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testutil.Timeout))
	return writeText(s.T, conn, text)
}

func writeText(t testing.TB, conn net.Conn, text string) net.Conn {
	t.Helper()
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn
}

func formatRequestHead(s *testutil.Server, method, path, headers string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: hooklog\r\nAuthorization: Bearer %s\r\n%s\r\n", method, path, s.Token, headers)
}

func assertStatus(t *testing.T, conn net.Conn, status int) *http.Response {
	t.Helper()
	r, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || r.StatusCode != status {
		t.Fatalf("got %v, %v; expected %d", r, err, status)
	}
	return r
}

// assertServesOthers makes the largest requests. Each test then has its dawdlers go on,
// which shows that the server did not get free by timing them out.
func assertServesOthers(s *testutil.Server, w string) {
	s.T.Helper()
	s.Expect(202, "POST", w+"/events/batch", padRight(batchOf(1), domain.MaxRequestBytes))
	s.Expect(202, "POST", w+"/events", eventOf(domain.MaxEventBytes))
	s.Expect(200, "GET", w+"/events?limit=1", "")
}

func TestUnfinishedHeadersBlockNobody(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	var first net.Conn
	for range slowClientCount {
		first = cmp.Or(first, openSlowConnection(s, "GET /healthz HTTP/1.1\r\nHost: hook"))
	}
	s.Publish(w, "a.b", "{}")
	assertStatus(t, writeText(t, first, "log\r\n\r\n"), 200)
}

func TestUnfinishedBodiesBlockNobody(t *testing.T) {
	s := testutil.StartServer(t)
	w, start := s.CreateWorkspace(""), padRight(batchOf(1), 100<<10)
	for _, c := range []struct{ framing, start, rest string }{
		{fmt.Sprint("Content-Length: ", domain.MaxRequestBytes), start, padRight("", domain.MaxRequestBytes-len(start))},
		{"Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n%s\r\n", len(start), start), "0\r\n\r\n"},
	} {
		var first net.Conn
		for range slowClientCount {
			conn := openSlowConnection(s, formatRequestHead(s, "POST", w+"/events/batch", c.framing+"\r\nExpect: 100-continue\r\n"))
			assertStatus(t, conn, http.StatusContinue) // the server has begun to read
			first = cmp.Or(first, writeText(t, conn, c.start))
		}
		assertServesOthers(s, w)
		assertStatus(t, writeText(t, first, c.rest), 202)
	}
}

func TestUnreadResponsesBlockNobody(t *testing.T) {
	s := testutil.StartServer(t)
	w := s.CreateWorkspace("")
	for range 2 {
		s.Expect(202, "POST", w+"/events/batch", strings.Repeat(eventOf(domain.MaxEventBytes)+"\n", 31))
	}
	stream := assertStatus(t, openSlowConnection(s, formatRequestHead(s, "GET", w+"/events/stream", "")), 200)
	page := assertStatus(t, openSlowConnection(s, formatRequestHead(s, "GET", w+"/events?types=a.b&wait=30", "")), 200)
	assertServesOthers(s, w)
	if _, err := io.CopyN(io.Discard, stream.Body, 62*domain.MaxEventBytes); err != nil {
		t.Errorf("the stream: %v", err)
	}
	if body, err := io.ReadAll(page.Body); err != nil || !assert.DecodeJSON[api.Feed](t, body).HasMore {
		t.Errorf("a page of %d bytes: %v", len(body), err)
	}
}

func TestMoreLargeBodiesThanFitAllGetTheirTurn(t *testing.T) {
	s := testutil.StartServer(t)
	w, body := s.CreateWorkspace(""), padRight(batchOf(1), domain.MaxRequestBytes)
	var wg sync.WaitGroup
	for range 12 {
		wg.Go(func() {
			if r, err := s.Try("POST", w+"/events/batch", body); err != nil || r.Status != 202 {
				t.Errorf("got %d %s, %v", r.Status, r.Body, err)
			}
		})
	}
	wg.Wait()
}

func TestOversizedRequestsAreRejectedBeforeTheyEnd(t *testing.T) {
	s := testutil.StartServer(t)
	path := s.CreateWorkspace("") + "/events"
	assertStatus(t, openSlowConnection(s, formatRequestHead(s, "POST", path+"/batch", "Content-Length: 1099511627776\r\n")), 413)
	assertStatus(t, openSlowConnection(s, formatRequestHead(s, "GET", path, "X-Long: "+strings.Repeat("x", 60<<10)+"\r\n")), 200)
	assertStatus(t, openSlowConnection(s, "GET / HTTP/1.1\r\nX-Long: "+strings.Repeat("x", 80<<10)), 431)

	chunked := func(body string) net.Conn {
		return openSlowConnection(s, formatRequestHead(s, "POST", path+"/batch", "Transfer-Encoding: chunked\r\n")+fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body))
	}
	assertStatus(t, chunked(padRight(batchOf(1), domain.MaxRequestBytes)), 202)
	assertStatus(t, chunked(padRight(batchOf(1), domain.MaxRequestBytes+1)), 413)
}
