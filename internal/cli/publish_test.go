package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// numbered returns events first to last, one a line.
func numbered(first, last int) string {
	var b strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&b, `{"type":"link.created","data":{"n":%d}}`+"\n", n)
	}
	return b.String()
}

// parseNumbers returns data.n of each event of an NDJSON text that has one.
func parseNumbers(t assert.T, lines string) (numbers []int) {
	t.Helper()
	for line := range strings.Lines(lines) {
		if n := assert.DecodeJSON[struct{ Data struct{ N int } }](t, line).Data.N; n > 0 {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// assertNumbers checks that the feed has events 1 to n, once each and in order.
func assertNumbers(sh shell, server *testutil.Server, n int) {
	sh.t.Helper()
	routed(server, server.Publish(workspacePath, "link.deleted", "{}"))
	numbers := parseNumbers(sh.t, sh.spawn("tail -w 42 --no-follow --json --types link.created").ok().out.String())
	assert.Equal(sh.t, len(numbers), n, "events in the feed")
	for index, number := range numbers {
		assert.Equal(sh.t, number, index+1, "data.n")
	}
}

func inUTF16(text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestPublishReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	sh.spawn("publish -w acme", sh.file(numbered(1, 2500))).ok("Published 2500 events.")
	sh.pipe("\ufeff\r\n" + strings.ReplaceAll(numbered(2501, 2502), "\n", "\r\n\r\n")).spawn("publish -w 42").ok("2 events")
	sh.pipe(inUTF16(numbered(2503, 2503))).spawn("publish -w 42 -").ok("1 event.")
	sh.pipe("[\n {\n  \"workspace_id\": \"acme\", \"type\": \"link.created\",\n  \"data\": {\n   \"n\":2504\n  }\n }\n]").spawn("publish").ok("1 event.")
	sh.pipe(numbered(1, 3)).spawn("publish -w 42 --dry-run").ok("Would publish 3 events.")
	assertNumbers(sh, server, 2504)
	sh.spawn("publish -w 42 no-such-file").exits(5, "no-such-file")
	sh.pipe(numbered(1, 1)).spawn("publish").exits(3, "line 1: workspace_id", "--workspace", "Nothing was published.")
	sh.pipe("type,data\n").spawn("publish -w 42").exits(3, "line 1")
	for _, member := range []string{"created_at", "time", "workspaceId"} {
		sh.spawn("publish -w 42", `{"type":"a.b","data":{},"`+member+`":7}`).ok(`Line 1 has "`+member+`", which is ignored`, "1 event.")
	}
	sh.spawn("publish -w 42", `{"type":"a.b","data":{"time":1},"id":"a"}`).ok("1 event.").lacks("ignored")
	sh.spawn("publish -w 42 --example domain.verified").ok("Published domain.verified")
}

func TestPublishStopsAtABadLineAndGoesOnFromIt(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]string{
		"seen here":          `{"type":"Link Created","data":{}}`,
		"cut short":          `{"type":"link.created","data":{"a":"b`,
		"seen by the server": `{"type":"link.created","workspace_id":7,"data":{}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh, server := start(t)
			sh.pipe("\n"+numbered(1, 1500)+bad+"\n"+numbered(1502, 4000)).spawn("publish -w 42").
				exits(3, "line 1502:", "Published 1500 events, and none after", "--skip 1500").lacks("item ")
			assertNumbers(sh, server, 1500)
			sh.pipe(numbered(1, 4000)).spawn("publish -w 42 --skip 1500").ok("Published 2500 events.")
			assertNumbers(sh, server, 4000)
		})
	}
}

func TestPublishGoesOnWithoutRepeatsAfterALostAnswer(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	target, _ := url.Parse(server.URL)
	proxy, posts := httputil.NewSingleHostReverseProxy(target), atomic.Int64{}
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && posts.Add(1) > 1 {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer lossy.Close()
	file := sh.file(numbered(1, 3000))
	failed := sh.at(lossy.URL, server.Token).spawn("publish -w 42 --retry-for 0", file).exits(7, "may have arrived unconfirmed")
	_, flags, _ := strings.Cut(failed.err.String(), "add: ")
	sh.spawn("publish -w 42 "+flags, file).ok()
	assertNumbers(sh, server, 3000)
}

func TestPublishKeepsUpWithASlowPipe(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	r, w := io.Pipe()
	defer w.Close()
	sh.input = r
	p := sh.spawn("publish -w 42")
	fmt.Fprint(w, `{"type":"link.created","id":"first","data":{}}`)
	routed(server, "first")
	p.interrupt()
	p.exits(130, "Published 1 event")

	r, w = io.Pipe()
	defer w.Close()
	sh.input = r
	p = sh.spawn("publish -w 43")
	fmt.Fprint(w, numbered(1, 1))
	p.exits(5, "no such workspace", "Nothing was published.")
}

func TestTailFollowsAndResumes(t *testing.T) {
	t.Parallel()
	sh, server := start(t)
	routed(server, server.Publish(workspacePath, "link.created", `{"when":"before"}`))
	p := sh.spawn("tail -w 42 --json --types link.*")
	p.prints("Waiting for events")
	const data = `{"b": 1.0, "a":"<\u00e9&>"}`
	server.Publish(workspacePath, "link.created", data)
	p.prints(data)
	p.interrupt()
	p.ok("--after").lacks("before")

	server.Publish(workspacePath, "link.created", `{"when":"after"}`)
	_, flags, _ := strings.Cut(p.err.String(), "add: ")
	sh.spawn("tail -w 42 --count 1 --types link.* " + flags).ok(`"after"`)
}

func TestPublishRejectsInputWithoutEvents(t *testing.T) {
	t.Parallel()
	sh, _ := start(t)
	for _, text := range []string{"", "\uFEFF\r\n", "[]"} {
		sh.spawn("publish -w 42", sh.file(text)).exits(3, "no events")
	}
}
