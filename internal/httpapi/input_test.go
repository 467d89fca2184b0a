package httpapi_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// expectedProblem demands a 4xx with a short detail that matches the cause.
func expectedProblem(t *testing.T, what string, got testutil.Response, status int, causes ...string) {
	t.Helper()
	if got.Status != status || got.Header.Get("Content-Type") != "application/problem+json" {
		t.Errorf("%s: got %d %.200s, expected a problem with %d", what, got.Status, got.Body, status)
		return
	}
	p := decode[api.Problem](got.Body)
	for _, cause := range causes {
		if strings.Contains(p.Detail, cause) && p.Status == status && len(p.Detail) <= 1000 {
			return
		}
	}
	t.Errorf("%s: %.300s names none of %q", what, got.Body, causes)
}

func nest(open, close string, depth int) string {
	return strings.Repeat(open, depth) + "1" + strings.Repeat(close, depth)
}

func TestEveryBodyRejectsMalformedOversizedAndDeepInput(t *testing.T) {
	w, table, doc := newWorld(t, "elido"), rules(), readDocument()
	huge := strings.Repeat(" ", 8<<20) + "{}"
	for _, o := range doc.operations() {
		if o.RequestBody == nil {
			continue
		}
		path, publishes := w.path(o), table[o.String()].who == "publish"
		for _, body := range []string{`{`, `{"a":`, `{"a":1}}`, `name=x&b=2`, `"text"`, `7`, "\xff\xfe{\x00}\x00", "\x1f\x8b\x08\x00", `[[]]`, `{'a':1}`} {
			expectedProblem(t, fmt.Sprintf("%s with %q", o, body), w.Do(o.method, path, body), 422, "JSON", "object", "UTF-8", "as a batch", "type: is missing")
		}
		expectedProblem(t, o.String()+" with 8 MiB", w.Do(o.method, path, huge), 413, "MiB", "KiB")
		for _, deep := range []string{nest("[", "]", 20_000), nest(`{"a":`, "}", 20_000)} {
			expectedProblem(t, o.String()+" with a deep body", w.Do(o.method, path, `{"type":"a.b","data":{"a":`+deep+"}}"), 422, "nested")
		}
		if !publishes {
			expectedProblem(t, o.String()+" with an unknown member", w.Do(o.method, path, withMember(w.body(table[o.String()]), strings.Repeat("k", 5000), "1")), 422, "kkk")
		}
	}
}

// withMember sets a member of an object, or of the only one in an array.
func withMember(body, name, value string) string {
	end := strings.LastIndexByte(body, '}')
	if end > 1 {
		body, end = body[:end]+","+body[end:], end+1
	}
	return fmt.Sprintf("%s%q:%s%s", body[:end], name, value, body[end:])
}

func TestNoValueOfAnyMemberIsAServerError(t *testing.T) {
	w, table, doc := newWorld(t, "elido"), rules(), readDocument()
	long := strings.Repeat("é", 20_000)
	values := []string{
		`null`, `true`, `-1`, `1.5`, `1e30`, `1e999`, `9223372036854775807`, `""`, `" "`, `"\u0000\ud800"`, "\"\xff\"", `"` + long + `"`,
		`[]`, `[null]`, `[""]`, `[9223372036854775807]`, `{}`, `{"":null}`, `{"a":{"b":[]}}`, nest(`{"a":`, "}", 100),
	}
	for _, o := range doc.operations() {
		if o.RequestBody == nil || strings.HasPrefix(o.path, "/v1/webhooks") { // those share the workspace's handlers
			continue
		}
		path := w.path(o)
		members, _ := doc.members(o)
		for name := range members {
			for _, value := range values {
				got := w.Do(o.method, path, withMember(w.body(table[o.String()]), name, value))
				if got.Status >= 500 || (got.Status >= 400 && decode[api.Problem](got.Body).Detail == "") {
					t.Errorf("%s with %s: %.40s: %d %.200s", o, name, value, got.Status, got.Body)
				}
			}
		}
	}
}

func TestEveryQueryAndPathRejectsNonsense(t *testing.T) {
	w, table := newWorld(t, "elido"), rules()
	freeText := map[string]bool{"q": true, "event_id": true, "data_id": true}
	for _, o := range readDocument().operations() {
		r, path := table[o.String()], w.path(o)
		expectedProblem(t, o.String()+" with an unknown parameter", w.Do(o.method, path+"?colour=red", w.body(r)), 422, "colour")
		if o.RequestBody == nil {
			expectedProblem(t, o.String()+" with a body", w.Do(o.method, path+r.query, `{"dry_run":true}`), 422, "dry_run")
		}
		for _, junk := range []string{"nonsense", "-1", "\x00\xff", "99999999999999999999", strings.Repeat("x", 5000)} {
			for _, p := range o.Parameters {
				isTypeName := (p.Name == "types" || p.Name == "event_type") && junk[0] != 0 // a single word is a valid type
				if p.In == "query" && (!freeText[p.Name] && !isTypeName || len(junk) > 255) && (p.Name != "wait" || junk[0] != '9') {
					expectedProblem(t, fmt.Sprintf("%s with %s=%.20q", o, p.Name, junk), w.Do(o.method, path+"?"+p.Name+"="+url.QueryEscape(junk), ""), 422, p.Name)
				}
			}
			createsType := o.String() == "PUT /v1/event-types/{name}" && junk[0] != 0 && len(junk) <= 256
			if at := pathParameter.FindAllStringIndex(o.path, -1); at != nil && !createsType {
				last, parts := strings.Count(o.path[:at[len(at)-1][0]], "/"), strings.Split(path, "/")
				parts[last] = url.PathEscape(junk)
				if got := w.Do(o.method, strings.Join(parts, "/")+r.query, w.body(r)); got.Status != 404 && (got.Status != 422 || o.method != "PUT") {
					t.Errorf("%s with the id %.20q: %d %.200s", o, junk, got.Status, got.Body)
				}
			}
		}
	}
	expectedProblem(t, "an unknown route", w.Do("GET", "/v1/hooks", ""), 404, "openapi.json")
	expectedProblem(t, "an unknown method", w.Do("PUT", "/v1/workspaces", "{}"), 405, "GET, POST")
	expectedProblem(t, "a path that also fits an id", w.Do("PUT", w.workspace+"/events/batch", "{}"), 405, "takes POST")
}

func TestPastedValuesWorkOrAreExplained(t *testing.T) {
	s, w, sink := setUp(t, `"key":" acme "`)
	const secret = "a secret from the clipboard"
	s.WithToken("  "+s.Token+" ").Expect(200, "GET", "/v1/workspaces/acme", "")
	body := fmt.Sprintf("\uFEFF{\r\n\"url\":%q,\"secret\":%q,\"events\":[\" link.created \"]}\r\n", " "+sink.URL+"/h\n", secret+"\n")
	made := s.Do("POST", w+"/webhooks", body, "Content-Type", "application/x-www-form-urlencoded")
	hook := fmt.Sprint(w, "/webhooks/", decode[api.Webhook](made.Body).ID)
	r := deliver(s, w, sink)
	assertEqual(t, "sent", []string{r.URI, r.Header.Get("X-Elido-Signature")}, []string{"/h", elidoSignature(secret, r)})
	s.ExpectJSON(200, "POST", hook+"/verify", fmt.Sprintf(`{"timestamp":" %s","signature":"%s\n","body":%q}`,
		r.Header.Get("X-Webhook-Timestamp"), r.Header.Get("X-Elido-Signature"), r.Body), `{"valid":true}`)

	s.ExpectJSON(200, "PATCH", hook, `{"events":["LINK.CREATED","link.created"]}`, `{"events":["link.created"]}`)
	s.ExpectJSON(200, "PATCH", hook, `{"retry_schedule":[60.0,3e2],"rate_limit":{"count":5.0,"per_seconds":1}}`, `{"retry_schedule":[60,300],"rate_limit":{"count":5}}`)
	s.Expect(422, "PATCH", hook, `{"retry_schedule":[60.5]}`, "retry_schedule")
	s.Expect(200, "POST", hook+"/resume", "{}\n")
	s.Expect(404, "GET", "/v1/event-types/Link.Created", "", `did you mean \"link.created\"`)
	types := mapSlice(get[api.Feed](s.Client, w+"/events?types=audit.event&types=link.*").Events, func(e api.Event) string { return e.Type })
	assert.Equal(t, slices.Compact(slices.Sorted(slices.Values(types))), []string{"audit.event", "link.created"})
	s.Expect(422, "GET", hook+"/deliveries?status=failed&status=pending", "", "status: is given 2 times")
	s.Expect(422, "POST", w+"/events", `{"type":"link created","data":{}}`, "type")
	assertEqual(t, "rows of Link.Created", len(s.ListDeliveries(hook, "?event_type=Link.Created")), 1)
	s.Expect(422, "PATCH", hook, `{"url":"receiver.example/h"}`, "https://")
	for _, zoneless := range []string{"2026-09-22", "2026-09-22T09:42:11", "2026-09-22 09:42"} {
		s.Expect(422, "POST", w+"/events", `{"type":"a.b","data":{},"timestamp":"`+zoneless+`"}`, "no time zone")
		s.Expect(422, "GET", hook+"/deliveries?since="+url.QueryEscape(zoneless), "", "no time zone")
	}
	expectedProblem(t, "a token without Bearer", s.WithToken("").Do("GET", w, "", "Authorization", s.Token), 401, "Bearer")
}
