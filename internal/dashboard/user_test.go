package dashboard_test

import (
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	markup "golang.org/x/net/html"

	"github.com/hooklog/hooklog/internal/testutil"
)

// user browses over plain HTTP, with no script, following no redirect.
type user struct {
	t       testing.TB
	url     string
	cookies map[string]*http.Cookie
	csrf    string
	// root is the session's path prefix, which do adds to a page's path.
	root string
}

func newUser(s *testutil.Server) *user {
	return &user{t: s.T, url: s.URL, cookies: map[string]*http.Cookie{}}
}

func signInAsMember(s *testutil.Server, workspace, role string) *user {
	u := newUser(s)
	return u.openLandingPage(u.do("GET", portalPath(s, workspace, role), nil))
}

func signInWithToken(s *testutil.Server, token string) *user {
	u := newUser(s)
	return u.openLandingPage(u.do("POST", "/sign-in", url.Values{"token": {token}}))
}

func portalPath(s *testutil.Server, workspace, role string) string {
	link := portalLink(s.Client, workspace, role)
	return link[strings.Index(link, "/portal/"):]
}

func (u *user) openLandingPage(r response) *user {
	u.t.Helper()
	u.root = slotPattern.FindString(r.Header.Get("Location"))
	u.csrf = r.follow().form(u.root + "/sign-out").Get("csrf")
	return u
}

type response struct {
	*user
	*http.Response
	body string
}

// do takes headers as names and values in turn.
func (u *user) do(method, path string, form url.Values, headers ...string) response {
	u.t.Helper()
	if !strings.HasPrefix(path, "/s/") && !strings.HasPrefix(path, "/portal/") {
		path = u.root + path
	}
	request, err := http.NewRequest(method, u.url+path, strings.NewReader(form.Encode()))
	if err != nil {
		u.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	for _, c := range u.cookies {
		request.AddCookie(c)
	}
	raw, err := loopback.RoundTrip(request)
	if err != nil {
		u.t.Fatal(err)
	}
	defer raw.Body.Close()
	body, err := io.ReadAll(raw.Body)
	if err != nil {
		u.t.Fatal(err)
	}
	for _, c := range raw.Cookies() {
		if u.cookies[c.Name] = c; c.MaxAge < 0 {
			delete(u.cookies, c.Name)
		}
	}
	return response{u, raw, string(body)}
}

var (
	loopback    = &http.Transport{}
	slotPattern = regexp.MustCompile(`^/s/\w+`)
)

func (u *user) get(path string) response {
	u.t.Helper()
	return u.do("GET", path, nil)
}

// post sends a form with the session's token, and with fields, which are names and values in turn.
func (u *user) post(path string, form url.Values, fields ...string) response {
	u.t.Helper()
	sent := url.Values{"csrf": {u.csrf}}
	maps.Copy(sent, form)
	for i := 0; i < len(fields); i += 2 {
		sent.Set(fields[i], fields[i+1])
	}
	return u.do("POST", path, sent)
}

func (r response) follow() response {
	r.t.Helper()
	return r.get(r.expect(http.StatusSeeOther).Header.Get("Location"))
}

func (r response) expect(status int, texts ...string) response {
	r.t.Helper()
	_, main, _ := strings.Cut(r.body, "<main")
	if r.StatusCode != status {
		r.t.Fatalf("%s %s: got %d, expected %d\n%.1500s", r.Request.Method, r.Request.URL.Path, r.StatusCode, status, main)
	}
	for _, text := range texts {
		if !strings.Contains(html.UnescapeString(r.body), text) {
			r.t.Errorf("%s lacks %q\n%.1500s", r.Request.URL.Path, text, main)
		}
	}
	return r
}

func (r response) expectAbsent(texts ...string) response {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(html.UnescapeString(r.body), text) {
			r.t.Errorf("%s has %q", r.Request.URL.Path, text)
		}
	}
	return r
}

type element struct {
	*markup.Node
	attr map[string]string
}

func elements(root *markup.Node) (list []element) {
	for n := range root.Descendants() {
		if e := (element{n, map[string]string{}}); n.Type == markup.ElementNode {
			for _, a := range n.Attr {
				e.attr[a.Key] = a.Val
			}
			list = append(list, e)
		}
	}
	return list
}

func (r response) elements() []element {
	root, err := markup.Parse(strings.NewReader(r.body))
	if err != nil {
		r.t.Fatal(err)
	}
	return elements(root)
}

// form returns what a browser would send for the form with this id or action.
func (r response) form(name string) url.Values {
	r.t.Helper()
	for _, e := range r.elements() {
		if e.Data == "form" && (e.attr["id"] == name || e.attr["action"] == name) {
			return valuesOf(e)
		}
	}
	r.t.Fatalf("%s has no form %s", r.Request.URL.Path, name)
	return nil
}

func valuesOf(form element) url.Values {
	values, name := url.Values{}, ""
	for _, e := range elements(form.Node) {
		_, checked := e.attr["checked"]
		_, selected := e.attr["selected"]
		value, valued := e.attr["value"]
		if e.Data != "option" {
			name = e.attr["name"]
		}
		switch {
		case name == "" || e.Data == "select" || e.Data == "button" || (e.attr["type"] == "checkbox" && !checked):
		case e.Data == "option":
			if selected || !values.Has(name) {
				values.Set(name, value)
			}
		case e.Data == "textarea" && e.FirstChild != nil:
			values.Add(name, strings.ReplaceAll(e.FirstChild.Data, "\n", "\r\n"))
		case checked && !valued:
			values.Add(name, "on")
		default:
			values.Add(name, value)
		}
	}
	return values
}
