package httpapi_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/internal/testutil/pebblefile"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/topic"
)

// topicText returns the keys, headers and values of all of a topic's records.
func topicText(s *testutil.Server, name string) string {
	s.T.Helper()
	var text strings.Builder
	log := s.Node.Log
	for n := range log.Partitions() {
		assert.Must(eventlog.Scan(s.T.Context(), log, eventlog.Stream{Topic: name, Partition: n}, 0, func(r *eventlog.Record) bool {
			fmt.Fprintf(&text, "%s %s %s\n", r.Key, r.Headers, r.Value)
			return true
		}))
	}
	return text.String()
}

// readDirectoryText returns every file as it is, and every Pebble store's keys and
// values, which compression may have hidden in the files.
func readDirectoryText(t *testing.T, dir string) (files, stores string) {
	var raw, read strings.Builder
	var databases []string
	assert.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			raw.Write(pebblefile.Decode(path, assert.Must(os.ReadFile(path))))
			if entry.Name() == "LOCK" && len(assert.Must(filepath.Glob(filepath.Join(filepath.Dir(path), "MANIFEST-*")))) > 0 {
				databases = append(databases, filepath.Dir(path))
			}
		}
		return err
	}))
	for _, path := range databases {
		db := assert.Must(pebble.Open(path, &pebble.Options{ReadOnly: true}))
		rows := assert.Must(db.NewIter(nil))
		for rows.First(); rows.Valid(); rows.Next() {
			fmt.Fprintf(&read, "%s %s\n", rows.Key(), rows.Value())
		}
		assert.NoError(t, rows.Close())
		assert.NoError(t, db.Close())
	}
	return raw.String(), read.String()
}

// markers are the planted secrets, by where each was given.
type markers map[string]string

func (m markers) plant(where string) string {
	m[where] = hex.EncodeToString([]byte(rand.Text()[:16]))
	return m[where]
}

// search also looks for each in base64, at each of its three alignments, since JSON stores bytes so.
func (m markers) search(t *testing.T, location, text string) {
	t.Helper()
	for where, secret := range m {
		forms := []string{secret}
		for skip := range 3 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret[skip:]))[:20])
		}
		for _, form := range forms {
			if at := strings.Index(text, form); at >= 0 {
				t.Errorf("the secret of %s is in %s: %q", where, location, text[max(at-80, 0):at+len(form)])
			}
		}
	}
}

// recorded returns a client whose responses are kept, by way of a proxy.
func recorded(s *testutil.Server, responses *bytes.Buffer) *testutil.Client {
	proxy := httputil.NewSingleHostReverseProxy(assert.Must(url.Parse(s.URL)))
	proxy.ModifyResponse = func(r *http.Response) error {
		responses.Write(assert.Must(httputil.DumpResponse(r, true)))
		return nil
	}
	server := httptest.NewServer(proxy)
	s.T.Cleanup(server.Close)
	return &testutil.Client{T: s.T, URL: server.URL, Token: s.Token}
}

func clientCertificate() (certificate, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	der := assert.Must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: assert.Must(x509.MarshalPKCS8PrivateKey(private))}))
}

// endpointsWithSecrets returns bodies that hold every kind of secret that an endpoint can have.
func endpointsWithSecrets(m markers, sink, tokens string) []string {
	certificate, key := clientCertificate()
	m["tls"] = strings.Split(key, "\n")[1][24:]
	hook := func(kind, url, members string) string {
		return fmt.Sprintf(`{"kind":%q,"url":%q,"events":["link.*"],"description":"d"%s}`, kind, url, members)
	}
	with := func(format, where string) string { return fmt.Sprintf(format, m.plant(where)) }
	closed := httptest.NewServer(nil)
	closed.Close()
	return []string{
		hook("event", sink+with("/%s", "a path")+with("?token=%s", "a query"), with(`,"secret":%q`, "an import")+with(`,"headers":{"X-Key":%q}`, "a header")),
		hook("siem", sink, with(`,"basic_auth":{"username":"u","password":%q}`, "basic_auth")),
		hook("event", sink, `,"oauth2":{"client_id":"c","token_url":"`+tokens+with(`?key=%s"`, "token_url")+with(`,"client_secret":%q}`, "oauth2")),
		hook("event", strings.Replace(closed.URL, "http", "https", 1)+with("?sig=%s", "an unreachable URL"), fmt.Sprintf(`,"tls":{"certificate":%q,"private_key":%q}`, certificate, key)),
		hook("discord", sink+with("/api/webhooks/1/%s", "discord"), ""),
		hook("slack", sink+with("/services/T0/B0/%s", "slack"), ""),
		hook("telegram", sink, with(`,"config":{"chat_id":"1","bot_token":"123456:%s"}`, "telegram")),
		hook("sentry", strings.Replace(sink, "//", with("//%s@", "sentry"), 1)+"/1", ""),
		hook("splunk", sink, with(`,"config":{"token":%q}`, "splunk")),
		hook("datadog", sink, with(`,"config":{"api_key":%q}`, "datadog")),
		hook("elasticsearch", sink, with(`,"config":{"api_key":%q}`, "an elasticsearch key")),
		hook("elasticsearch", sink, with(`,"config":{"username":"u","password":%q}`, "an elasticsearch password")),
		hook("otlp", sink, with(`,"config":{"headers":{"X-Key":%q}}`, "otlp")),
	}
}

func TestNoSecretIsShownLoggedOrStoredInTheClear(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		m := markers{"the admin token": testutil.AdminToken, "the secret key": testutil.SecretKey}
		var logged bytes.Buffer
		s, w, sink := setUp(t, `"id":1`, log, func(c *node.Config) {
			c.Logger = slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
		})
		tokens := testutil.NewReceiver(t)
		tokens.SetResponder(replyWith(200, `{"token_type":"Bearer","access_token":"`+m.plant("an access token")+`"}`, "Content-Type", "application/json"))
		cookie := m.plant("a cookie")
		sink.SetResponder(func(w http.ResponseWriter, r testutil.Request) { // as a debugging page would
			user, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
			replyWith(500, fmt.Sprintln(r.URI, r.Header, user, password), "Set-Cookie", "s="+cookie, "X-Echo", r.URI)(w, r)
		})
		var responses bytes.Buffer
		c := recorded(s, &responses)

		// Responses that are meant to show a secret once do not go through c.
		for where, token := range map[string]string{
			"an operator key": operatorKey(s.Client, "manage").Token, "a workspace key": apiKey(s.Client, w, "owner").Token,
			"a session": session(s, w, 1, "owner").Token, "a portal link": portalLink(s, w, 2, "owner"),
		} {
			m[where] = token[strings.LastIndexByte(token, '_')+1:]
			c.WithToken(token).Do("GET", "/v1/me", "")
		}
		var hooks []string
		for i, body := range endpointsWithSecrets(m, sink.URL, tokens.URL) {
			made := testutil.Call[api.Webhook](s.Client, "POST", w+"/webhooks", body)
			hook := fmt.Sprint(w, "/webhooks/", made.ID)
			if hooks = append(hooks, hook); made.Secret != "" {
				m[fmt.Sprint("endpoint ", i)] = made.Secret[6:]
				m[fmt.Sprint("rotation ", i)] = testutil.Call[api.RotatedSecret](s.Client, "POST", hook+"/rotate-secret", "").Secret[6:]
			}
			c.Expect(200, "POST", hook+"/test", "")
			c.Expect(200, "PATCH", hook, `{"description":"changed"}`)
			for _, spoilt := range [][2]string{{`"d"`, `7`}, {`"d"`, `"d`}, {`"url":"http`, `"url":"ftp`}, {`127.0.0.1`, `db.internal`}} {
				c.Expect(422, "POST", w+"/webhooks", strings.Replace(body, spoilt[0], spoilt[1], 1))
			}
		}
		publishSecrets(c, m)
		readEverything(c, w, hooks)
		c.Expect(204, "DELETE", hooks[0], "")
		c.Expect(200, "GET", w+"/webhooks?deleted=true", "")

		// What is no secret must be found, or the search proves nothing.
		searched := func(location, text, control string) {
			t.Helper()
			if m.search(t, location, text); !strings.Contains(text, control) {
				t.Errorf("%s lacks %q, so it was not really read", location, control)
			}
		}
		if got := fmt.Sprint(sink.Requests()); !strings.Contains(got, m["a header"]) || !strings.Contains(got, m["an access token"]) {
			t.Error("the receiver never got the secrets to echo")
		}
		searched("a response", responses.String(), "no-secret")
		searched("a topic", strings.Join(mapSlice(topic.All, func(name string) string { return topicText(s, name) }), ""), "no-secret")
		s.Stop()
		files, stores := readDirectoryText(t, s.Config.Data)
		searched("a store", stores, "no-secret")
		m.search(t, "a file", files)
		m.search(t, "the server's log", logged.String())
	})
}

func publishSecrets(c *testutil.Client, m markers) {
	c.Expect(200, "PUT", "/v1/scrub-rules", `{"rules":[{"types":"*","keys":["card"]}]}`)
	for eventType, keys := range map[string]string{
		"link.created": "password passwordHash invite_token card", "invitation.created": "token invitation_token", "form.submitted": "ip ip_address user_agent",
	} {
		for key := range strings.FieldsSeq(keys) {
			event := fmt.Sprintf(`{"workspace_id":1,"type":%q,"data":{"plain":"no-secret","a":[{%q:%q}]}}`, eventType, key, m.plant(key))
			for _, path := range []string{"/v1/workspaces/1/events", "/v1/workspaces/1/events/batch", "/v1/events"} {
				c.Expect(202, "POST", path, event)
				c.Expect(422, "POST", path, strings.Replace(event, `"}]`, `"]`, 1))
			}
		}
	}
	c.WithToken(m.plant("a wrong token")).Expect(401, "GET", "/v1/me", "")
}

func readEverything(c *testutil.Client, w string, hooks []string) {
	for _, path := range []string{"/v1/operator-keys", "/v1/status", "/v1/events?limit=1000", w, w + "/api-keys", w + "/webhooks"} {
		c.Expect(200, "GET", path, "")
	}
	c.Expect(200, "GET", w+"/events/"+feed(c, w, "link.created")[0].ID, "")
	for _, hook := range hooks {
		for _, under := range []string{"", "/dead-letters", "/redeliveries", "/verification-kit"} {
			c.Do("GET", hook+under, "")
		}
		for _, row := range append(c.ListDeliveries(hook, "?limit=3"), c.ListDeliveries(hook, "?event_type=webhook.test")...) {
			c.Expect(200, "GET", hook+"/deliveries/"+row.ID, "")
		}
	}
}
