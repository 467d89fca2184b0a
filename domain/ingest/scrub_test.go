package ingest_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestScrub(t *testing.T) {
	s := ingest.NewScrubber([]ingest.Rule{{Types: "*", Keys: []string{"apiKey"}}, {Types: "user.created", Keys: []string{"Straße"}}})
	for _, c := range []struct{ eventType, in, expected string }{
		{"a.b", `{"password_hash":1}`, `{}`},
		{"a.b", `{"passwordHash":1, "a":1.10 ,"INVITE-TOKEN":{"x":[]},"b":2,"InvitationToken":3}`, `{ "a":1.10 ,"b":2}`},
		{"a.b", `{"a":[[{"\u0070assword\u005fhash":1,"password_hash":2,"b":"password_hash"}]]}`, `{"a":[[{"b":"password_hash"}]]}`},
		{"a.b", `{"password":1,"token":2,"ip":3,"password_hashes":4}`, `{"password":1,"token":2,"ip":3,"password_hashes":4}`},
		{"link.clicked", `{"Password":1,"api_key":2,"has_password":true}`, `{"has_password":true}`},
		{"link.updated", `{"password":true,"a":{"password":null,"Password":false}}`, `{"password":true,"a":{"password":null,"Password":false}}`},
		{"Link.Updated", `{"password":"p"}`, `{}`},
		{"linkage.made", `{"password":1}`, `{"password":1}`},
		{"invitation.created", `{"id":1,"token":"t"}`, `{"id":1}`},
		{"user.created", `{"STRAßE":1}`, `{}`},
		{"form.submitted", `{"ip":1,"values":{"ip":2,"password_hash":3},"m":{"values":{"User-Agent":4}}}`, `{"values":{"ip":2,"password_hash":3},"m":{"values":{}}}`},
		{"a.b", `{"values":{"password_hash":3}}`, `{"values":{}}`},
	} {
		for _, in := range []string{string(withData(c.eventType, c.in)), `{"data":` + c.in + `,"type":"` + c.eventType + `"}`} {
			if got, err := s.Parse([]byte(in)); err != nil || string(got.Data) != c.expected {
				t.Errorf("%s: got %s, %v; expected %s", in, got.Data, err, c.expected)
			}
		}
	}
}

func TestScrubbedPathsAreListed(t *testing.T) {
	d := assert.Must(builtin.Parse(withData("link.created", `{"password":"p","users":[{"a":{"passwordHash":1}},{"a":{"passwordHash":2}}],"b":{"invite_token":"t"}}`)))
	assert.Equal(t, d.Annotations.Scrubbed, []string{"data.password", "data.users[].a.passwordHash", "data.b.invite_token"})
}

func TestScrubbedPathsAreBounded(t *testing.T) {
	var members []string
	for i := range 5000 {
		members = append(members, fmt.Sprintf(`"m%d":{"password":"p"}`, i))
	}
	paths := assert.Must(builtin.Parse(withData("link.created", "{"+strings.Join(members, ",")+"}"))).Annotations.Scrubbed
	assert.True(t, len(strings.Join(paths, "")) <= 2<<10 && paths[len(paths)-1] == "…", "got %d paths, ending in %q", len(paths), paths[len(paths)-1])
}

func TestWhiteLabelWorkspacesGetOnlyTheOperatorsRules(t *testing.T) {
	s := ingest.NewScrubber([]ingest.Rule{{Types: "*", Keys: []string{"cvc"}}})
	for profile, expected := range map[domain.Profile]string{
		domain.Elido:    `{"type":"link.created","workspace_id":7,"timestamp":"0001-01-01T00:00:00Z","data":{},"id":"","scrubbed":["data.password","data.cvc"]}`,
		domain.Standard: `{"type":"link.created","workspace_id":7,"workspace_key":"acme","timestamp":"0001-01-01T00:00:00Z","data":{"password":"p"},"id":"","scrubbed":["data.cvc"]}`,
	} {
		d := assert.Must(s.Parse(withData("link.created", `{"password":"p","cvc":1}`)))
		assert.NoError(t, s.Assign(&d, &domain.Workspace{ID: 7, Key: "acme", Profile: profile}))
		assert.Equal(t, string(d.Envelope()), expected)
	}
}

func TestRuleValidate(t *testing.T) {
	for _, types := range []string{"*", "link.*", "a.b.*", "link.created", "push", "Orders/*"} {
		if err := (ingest.Rule{Types: types, Keys: []string{"api_key"}}).Validate(); err != nil {
			t.Errorf("%s: %v", types, err)
		}
	}
	for _, types := range []string{"", "a b", "link*", "*.created", ".*"} {
		assertError(t, ingest.Rule{Types: types, Keys: []string{"k"}}.Validate(), domain.Invalid, "types", "pattern")
	}
	for _, keys := range [][]string{nil, {"_"}, {"user.ssn"}, {"a,b"}, {"secret*"}} {
		assertError(t, ingest.Rule{Types: "*", Keys: keys}.Validate(), domain.Invalid, "keys", "")
	}
}

// The reference splits the text into tokens and blanks some of them.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[{}\[\],:]|\s+|[^"{}\[\],:\s]+`)

func referenceSecret(eventType, name string) bool {
	keys := []string{"passwordhash", "invitetoken", "invitationtoken"}
	switch {
	case strings.HasPrefix(eventType, "link."):
		keys = append(keys, "password")
	case strings.HasPrefix(eventType, "invitation."):
		keys = append(keys, "token")
	case eventType == "form.submitted":
		keys = append(keys, "ip", "ipaddress", "useragent")
	}
	bare := strings.NewReplacer("_", "", "-", "", ".", "", " ", "").Replace(name)
	return slices.Contains(keys, strings.ToLower(strings.ToUpper(bare)))
}

func referenceScrub(eventType, data string) string {
	tokens := jsonToken.FindAllString(data, -1)
	next := func(i int) int {
		for i++; i < len(tokens) && strings.TrimSpace(tokens[i]) == ""; i++ {
		}
		return i
	}
	valueEnd := func(i int) int {
		for depth := 0; ; i++ {
			depth += map[string]int{"{": 1, "[": 1, "}": -1, "]": -1}[tokens[i]]
			if depth == 0 {
				return i
			}
		}
	}
	depth, previous := 0, 0
	for i := 0; i < len(tokens); i = next(i) {
		depth += map[string]int{"{": 1, "[": 1, "}": -1, "]": -1}[tokens[i]]
		var name string
		if colon := next(i); colon < len(tokens) && tokens[colon] == ":" && json.Unmarshal([]byte(tokens[i]), &name) == nil {
			end := valueEnd(next(colon))
			if referenceSecret(eventType, name) && !slices.Contains([]string{"true", "false", "null"}, tokens[end]) {
				clear(tokens[i : end+1])
				if tokens[previous] == "," {
					tokens[previous] = ""
				} else if tokens[next(end)] == "," {
					tokens[next(end)] = ""
				}
			} else if eventType == "form.submitted" && depth == 1 && name == "values" {
				i = end
			}
		}
		previous = i
	}
	return strings.Join(tokens, "")
}

var scrubbedTypes = []string{"a.b", "link.created", "invitation.created", "form.submitted"}

func checkAgainstReference(t rapid.TB, eventType, data string) {
	d, err := builtin.Parse([]byte(`{"data":` + data + `,"type":"` + eventType + `"}`))
	if err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	if expected := referenceScrub(eventType, data); string(d.Data) != expected || !json.Valid(d.Data) {
		t.Fatalf("%s %s\n got %s\nwant %s", eventType, data, d.Data, expected)
	}
}

func drawJSON(t *rapid.T, kind, depth int) string {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	space := func() string { return pick("", "", " ", "\r\n\t") }
	if kind > 1 || depth == 4 {
		return pick("1.10", "null", "true", `"password"`, `"\\"`, `",\"ip\":{"`)
	}
	parts := make([]string, rapid.IntRange(0, 4).Draw(t, ""))
	for i := range parts {
		if kind == 0 {
			parts[i] = space() + `"` + pick("a", "", "values", `v\u0061lues`, "Values", "password", "PasswordHash", `\u0069p`,
				"IP_ADDRESS", "user-agent", "to\u212Aen", "_token", "invite_token", "zip") + `"` + space() + ":"
		}
		parts[i] += space() + drawJSON(t, rapid.IntRange(0, 3).Draw(t, ""), depth+1) + space()
	}
	return "{["[kind:kind+1] + strings.Join(parts, ",") + space() + "}]"[kind:kind+1]
}

func TestScrubEqualsTheReference(t *testing.T) {
	objects := rapid.Custom(func(t *rapid.T) string { return drawJSON(t, 0, 0) })
	for seed := range 500 {
		for _, eventType := range scrubbedTypes {
			checkAgainstReference(t, eventType, objects.Example(seed))
		}
	}
}

func FuzzScrub(f *testing.F) {
	f.Add(`{"ip":1 , "values":{"ip":2},"a":[{"Token":{},"password":"\""}],"\u0069nvite_token":0}`)
	f.Fuzz(func(t *testing.T, data string) {
		isObject := strings.HasPrefix(data, "{") && strings.HasSuffix(data, "}") && json.Valid([]byte(data))
		if !isObject || !utf8.ValidString(data) || len(data) > 4096 || strings.Count(data, "{")+strings.Count(data, "[") > domain.MaxNesting {
			return
		}
		for _, eventType := range scrubbedTypes {
			checkAgainstReference(t, eventType, data)
		}
	})
}
