package netpolicy_test

import (
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
)

func TestParseKeepsPathAndQueryAndNormalisesTheHost(t *testing.T) {
	for raw, expected := range map[string]string{
		"https://example.com":                     "https://example.com/",
		"HTTPS://Example.COM:443/H?a=1&b=2":       "https://example.com/H?a=1&b=2",
		"https://example.com?x":                   "https://example.com/?x",
		"https://example.com:/h?":                 "https://example.com/h?",
		"https://example.com//a/../%2f%7E|?q=%zz": "https://example.com//a/../%2f%7E|?q=%zz",
		"https://example.com/a@b?c=http://d#e":    "https://example.com/a@b?c=http://d",
		"https://example.com#@other.example":      "https://example.com/",
		"https://Bücher.example/é":                "https://xn--bcher-kva.example/%C3%A9",
		"https://faß.de":                          "https://xn--fa-hia.de/",
		"https://my_host.example.com.":            "https://my_host.example.com./",
		"https://r3---sn.example.com":             "https://r3---sn.example.com/",
		"http://receiver:8000/h":                  "http://receiver:8000/h",
		"https://[2606:4700:0::1111]:8443/h":      "https://[2606:4700::1111]:8443/h",
		"http://[::ffff:127.0.0.1]/":              "http://127.0.0.1/",
		"http://１２７。０。０。１/":                       "http://127.0.0.1/",
	} {
		u, err := netpolicy.Parse(raw)
		if got := u.Origin() + u.RequestURI; err != nil || got != expected {
			t.Errorf("Parse(%q) = %q, %v; expected %q", raw, got, err, expected)
		}
	}
}

func TestParseRefusalsNameTheCauseAndQuoteNothing(t *testing.T) {
	for cause, raws := range map[string][]string{
		"required":      {""},
		"https://":      {"example.com/SECRET", "ftp://example.com", "https:/SECRET", "//example.com", "https:///SECRET"},
		"password":      {"https://me:SECRET@example.com", "https://@example.com", `https://example.com\@127.0.0.1`},
		"invisible":     {"https://example.com/SECRET\r\nX: y", " https://example.com", "https://example.com/\x00", "https://example.com/\u202e", "\ufeffhttps://example.com"},
		"UTF-8":         {"https://example.com/\xff"},
		"port":          {"https://example.com:0", "https://example.com:65536", "https://me:SECRET/x@example.com", "https://example.com:+1"},
		"ambiguous":     {"http://2130706433", "http://0x7f000001", "http://0177.0.0.1", "http://127.1", "http://127.0.0.1.", "http://0x7F.1", "http://0"},
		"zone":          {"http://[fe80::1%25eth0]/"},
		"brackets":      {"http://::1/", "http://[::1", "http://[127.0.0.1]", "http://[::1]x"},
		"a valid name":  {"https://a..b", "https://.", "https://%6cocalhost", "https://a℀b.com", "https://" + strings.Repeat("a", 64) + ".com"},
		"2048 characte": {"https://example.com/" + strings.Repeat("x", 2029)},
	} {
		for _, raw := range raws {
			_, err := netpolicy.Parse(raw)
			if domain.ErrorCodeOf(err) != domain.Invalid || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "SECRET") {
				t.Errorf("Parse(%.60q) = %v; expected a refusal about %q", raw, err, cause)
			}
		}
	}
}

func TestLengthCountsCharacters(t *testing.T) {
	if _, err := netpolicy.Parse("https://example.com/" + strings.Repeat("é", 2028)); err != nil {
		t.Fatal(err)
	}
}

func TestSameHost(t *testing.T) {
	for other, expected := range map[string]bool{
		"https://BÜCHER.example:443/b?c":  true,
		"https://xn--bcher-kva.example":   true,
		"http://bücher.example:443/a":     false,
		"https://bücher.example:8443/a":   false,
		"https://bücher.example.evil/a":   false,
		"https://bücher.example@evil.com": false,
	} {
		if got := netpolicy.SameHost("https://bücher.example/a", other); got != expected {
			t.Errorf("SameHost with %q = %v", other, got)
		}
	}
	if netpolicy.SameHost("", "") {
		t.Error("two invalid URLs have the same host")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"https://bücher.example:8/é?a=1#b", "http://[::ffff:1.2.3.4]", "http://0x7f.1", "https://a_b./?token=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := netpolicy.Parse(raw)
		if err != nil {
			if domain.ErrorCodeOf(err) != domain.Invalid {
				t.Fatalf("not a refusal: %v", err)
			}
			return
		}
		wire := u.Origin() + u.RequestURI
		if strings.ContainsFunc(wire, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("%q would put %q on the wire", raw, wire)
		}
		if again, err := netpolicy.Parse(wire); len(wire) <= netpolicy.MaxURLLength && (err != nil || again != u) {
			t.Fatalf("%q is %+v, but its own spelling is %+v, %v", raw, u, again, err)
		}
	})
}
