package httpclient_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestNamePublicWhenSavedAndPrivateWhenDialled(t *testing.T) {
	n := &network{records: []string{"1.1.1.1", "10.0.0.1"}}
	s := newClient(t, n.config())
	if err := s.Check(t.Context(), "https://example.com"); err != nil {
		t.Fatal(err)
	}
	assertError(t, post(t, s, "https://example.com"), "non-public address")
	if len(n.dials()) != 0 {
		t.Errorf("dialled %v", n.dials())
	}
}

func TestDialAppliesTheAddressPolicy(t *testing.T) {
	n := &network{records: []string{"1.1.1.1"}, receive: func(net.Conn) {}}
	_, err := newClient(t, n.config()).Dial(t.Context(), "example.com:514", nil)
	if err == nil || !strings.Contains(err.Error(), "blocked by the address policy") || len(n.dials()) != 0 {
		t.Fatalf("without TLS: error %v, dialled %v", err, n.dials())
	}
	connection, err := n.newPlainClient(t).Dial(t.Context(), "example.com:514", nil)
	if err != nil || connection.Close() != nil || !slices.Equal(n.dials(), []string{"1.1.1.1:514"}) {
		t.Fatalf("in an allowed network: error %v, dialled %v", err, n.dials())
	}
}

func TestPolicyDecidesOnSavingAndOnDialling(t *testing.T) {
	for _, c := range []struct{ url, resolved, dialled, rejection string }{
		{url: "https://[2606:4700::1111]:8443", dialled: "[2606:4700::1111]:8443"},
		{url: "https://my_app.example.com", resolved: "::ffff:1.1.1.1", dialled: "1.1.1.1:443"},
		{url: "http://receiver", resolved: "10.0.0.7", dialled: "10.0.0.7:80"},
		{url: "http://localhost:3000", resolved: "::1 127.0.0.1", dialled: "127.0.0.1:3000"},
		{url: "https://example.com:9092", resolved: "1.1.1.1", dialled: "1.1.1.1:9092"},
		{url: "https://receiver", resolved: "1.1.1.1", rejection: "internal name"},
		{url: "http://example.com", resolved: "1.1.1.1", rejection: "plain http"},
		{url: "https://example.com", resolved: "169.254.0.1", rejection: "link-local"},
		{url: "http://localhost:8080", resolved: "127.0.0.1", rejection: "belongs to this service"},
		{url: "http://10.0.0.5:9092", rejection: "belongs to this service"},
		{url: "http://10.0.0.6", resolved: "10.0.0.6", rejection: "belongs to this service"},
	} {
		t.Run(c.url, func(t *testing.T) {
			n := &network{records: []string{c.resolved}}
			config := n.config()
			config.Allow = append(loopback, netip.MustParsePrefix("10.0.0.0/8"))
			config.Reserved = func() []string { return []string{":8080", "10.0.0.5:9092", "http://10.0.0.6"} }
			s := newClient(t, config)
			err, r := s.Check(t.Context(), c.url), post(t, s, c.url)
			if (err == nil) != (c.rejection == "") || strings.Join(n.dials(), " ") != c.dialled {
				t.Errorf("saving gave %v; dialled %v", err, n.dials())
			}
			assertError(t, r, c.rejection)
		})
	}
}

func TestBrokerStaysReservedWhileItsNameFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{records: []string{"1.1.1.1", ""}}
		var brokers []string
		config := n.config()
		config.Reserved = func() []string { return brokers }
		s := newClient(t, config)
		assertError(t, post(t, s, "https://1.1.1.1:9092"), "connection refused")
		brokers = []string{"kafka:9092"}
		assertError(t, post(t, s, "https://1.1.1.1:9092"), "belongs to this service")
		time.Sleep(time.Hour)
		assertError(t, post(t, s, "https://1.1.1.1:9092"), "belongs to this service")
	})
}

func TestDNSFailsOnce(t *testing.T) {
	n := &network{records: []string{"", "", "1.1.1.1"}, receive: saying(empty)}
	s := n.newPlainClient(t)
	if err := s.Check(t.Context(), "https://example.com"); err != nil {
		t.Errorf("a public-looking name was not saved: %v", err)
	}
	assertError(t, post(t, s, "http://example.com"), "DNS lookup of example.com failed: no such host")
	assertStatus(t, post(t, s, "http://example.com"), 200)
}

func TestNextAddressIsTried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{
			records: []string{"10.0.0.1 1.1.1.1 1.1.1.2 1.1.1.3 1.1.1.4"},
			broken:  map[string]error{"1.1.1.1:80": syscall.ECONNREFUSED, "1.1.1.2:80": nil},
			receive: saying(empty),
		}
		assertStatus(t, post(t, n.newPlainClient(t), "http://example.com"), 200)
		if expected := []string{"1.1.1.1:80", "1.1.1.2:80", "1.1.1.3:80"}; !slices.Equal(n.dials(), expected) {
			t.Errorf("dialled %v", n.dials())
		}
	})
}

func TestConnectingEndsAfterFiveSeconds(t *testing.T) {
	for words, n := range map[string]*network{
		"no connection within 5s":    {broken: map[string]error{"1.1.1.1:443": nil}},
		"no TLS handshake within 5s": {receive: func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := post(t, newClient(t, n.config()), "https://example.com")
			if assertError(t, r, words); r.Duration != 5*time.Second {
				t.Errorf("took %v", r.Duration)
			}
		})
	}
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:3128")
	n := &network{receive: saying(empty)}
	assertStatus(t, post(t, n.newPlainClient(t), "http://example.com"), 200)
	if !slices.Equal(n.dials(), []string{"1.1.1.1:80"}) {
		t.Errorf("dialled %v", n.dials())
	}
}

func TestProxyConnectsToTheCheckedAddress(t *testing.T) {
	n := &network{records: []string{"127.0.0.9"}, receive: func(c net.Conn) {
		r, err := http.ReadRequest(bufio.NewReader(c))
		if err != nil || r.Method+" "+r.Host != "CONNECT 127.0.0.9:80" || r.Header.Get("Proxy-Authorization") != "Basic bWU6U0VDUkVU" {
			say(c, "HTTP/1.1 403 SECRET\r\n\r\n")
			return
		}
		say(c, ok+"\r\n")
		saying("HTTP/1.1 204 No Content\r\n\r\n")(c)
	}}
	config := n.config()
	config.Allow, config.Proxy = loopback, &url.URL{Scheme: "http", Host: "proxy:3128", User: url.UserPassword("me", "SECRET")}
	s := newClient(t, config)
	assertStatus(t, post(t, s, "http://example.com"), 204)
	assertError(t, post(t, s, "http://example.com:81"), "proxy refused the connection with status 403")
	assertError(t, post(t, s, "http://10.0.0.1"), "address policy")
	if !slices.Equal(n.dials(), []string{"proxy:3128", "proxy:3128"}) {
		t.Errorf("dialled %v", n.dials())
	}
}

func TestEmbeddedAddressDecidesUnderNAT64(t *testing.T) {
	for record, expectedDials := range map[string][]string{"64:ff9b::1.1.1.1": {"[64:ff9b::101:101]:443"}, "64:ff9b::10.0.0.1": nil, "64:ff9b::127.0.0.1": nil} {
		n := &network{records: []string{record}}
		post(t, newClient(t, n.config()), "https://example.com")
		assert.Equal(t, n.dials(), expectedDials, record)
	}
}
