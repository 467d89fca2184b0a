package netpolicy_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain/netpolicy"
)

func addrs(list string) (parsed []netip.Addr) {
	for a := range strings.FieldsSeq(list) {
		parsed = append(parsed, netip.MustParseAddr(a))
	}
	return parsed
}

func allowing(list string) (p netpolicy.Policy) {
	for cidr := range strings.FieldsSeq(list) {
		p.Allow = append(p.Allow, netip.MustParsePrefix(cidr))
	}
	return p
}

// expect checks the verdict on saving; an empty rejection means accepted.
func expect(t *testing.T, p netpolicy.Policy, raw, resolved, rejection string) {
	t.Helper()
	u, err := netpolicy.Parse(raw + "/SECRET")
	if err != nil {
		t.Fatal(err)
	}
	if u.Addr.IsValid() {
		resolved = u.Host
	}
	if err = p.CheckURL(u); err == nil {
		err = p.CheckResolved(u, addrs(resolved))
	}
	if (err == nil) != (rejection == "") || err != nil && (!strings.Contains(err.Error(), rejection) || strings.Contains(err.Error(), "SECRET")) {
		t.Errorf("%s at %q: got %v; expected %q", raw, resolved, err, rejection)
	}
}

func TestOnlyPublicAddressesPassByDefault(t *testing.T) {
	for _, a := range addrs(`0.1.2.3 10.0.0.1 100.64.0.1 127.9.9.9 172.31.255.255 192.0.0.8 192.0.2.1 192.31.196.1
		192.52.193.1 192.88.99.1 192.168.1.1 192.175.48.1 198.19.0.1 198.51.100.1 203.0.113.1 255.255.255.255
		::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 fd00::1 fd00::1%eth0 2001::1 2001:db8::1 2002:a00:1:: 2620:4f:8000::1 3fff::1`) {
		expect(t, netpolicy.Policy{}, "https://example.com", a.String(), "--allow-network")
	}
	for _, a := range addrs("1.1.1.1 172.32.0.1 100.128.0.1 ::ffff:1.1.1.1 2606:4700::1111") {
		expect(t, netpolicy.Policy{}, "https://example.com", a.String(), "")
	}
}

func TestAllowExemptsAddressesNamesAndPlainHTTP(t *testing.T) {
	for _, c := range []struct{ allow, url, resolved, rejection string }{
		{"", "https://example.com", "", ""},
		{"", "https://my_app.example.com", "1.1.1.1", ""},
		{"", "https://example.com", "1.1.1.1 10.0.0.1", "non-public"},
		{"", "http://example.com", "1.1.1.1", "plain http"},
		{"", "http://localhost:3000", "127.0.0.1", "--allow-network 127.0.0.0/8"},
		{"", "https://printer.LOCAL.", "1.1.1.1", "internal name"},
		{"", "https://receiver", "1.1.1.1", "internal name"},
		{"", "https://[::1]", "", "non-public"},
		{"127.0.0.0/8", "http://localhost:3000", "::1 127.0.0.1", ""},
		{"127.0.0.0/8", "http://[::ffff:127.0.0.1]", "", ""},
		{"127.0.0.0/8", "http://10.0.0.1", "", "non-public"},
		{"127.0.0.0/8", "http://example.com", "1.1.1.1", "plain http"},
		{"127.0.0.0/8", "http://example.com", "", "plain http"},
		{"127.0.0.0/8", "https://db.internal", "", "internal name"},
		{"10.0.0.0/8", "http://my_service", "10.0.0.7", ""},
	} {
		expect(t, allowing(c.allow), c.url, c.resolved, c.rejection)
	}
}

func TestLinkLocalIsNeverAllowed(t *testing.T) {
	for _, a := range addrs("169.254.169.254 ::ffff:169.254.0.1 fe80::1%eth0 64:ff9b::a9fe:a9fe fd00:ec2::254 0.0.0.0 :: 224.0.0.1") {
		expect(t, allowing("0.0.0.0/0 ::/0"), "https://example.com", a.String(), "never allowed")
	}
}

func TestOwnPortsAreReservedOnOwnHostsOnly(t *testing.T) {
	p := allowing("127.0.0.0/8 10.0.0.0/8")
	p.Local = addrs("10.0.0.2")
	p.Reserved = []netpolicy.Service{
		{Host: "0.0.0.0", Port: 8080, Addrs: addrs("0.0.0.0")},
		{Host: "10.0.0.2", Port: 9093, Addrs: addrs("10.0.0.2")},
		{Host: "kafka", Port: 9092, Addrs: addrs("10.0.0.5 8.8.8.8")},
		{Host: "hooks.example.com", Port: 443, Addrs: addrs("1.1.1.1 10.0.0.9")},
	}
	const reserved = "belongs to this service"
	for _, c := range []struct{ url, resolved, rejection string }{
		{"http://localhost:8080", "::1 127.0.0.1", reserved},
		{"http://127.0.0.2:8080", "", reserved},
		{"http://10.0.0.2:8080", "", reserved},
		{"http://127.0.0.1:9093", "", reserved},
		{"http://alias.example.com:9092", "10.0.0.5", reserved},
		{"https://8.8.8.8:9092", "", reserved},
		{"https://hooks.example.com.", "", reserved},
		{"https://10.0.0.9", "", reserved},
		{"http://127.0.0.1:8081", "", ""},
		{"http://127.0.0.1:9092", "", ""},
		{"http://10.0.0.3:8080", "", ""},
		{"https://example.com:8080", "9.9.9.9", ""},
		{"https://example.com:9092", "9.9.9.9", ""},
		{"https://same-cdn.example.org", "1.1.1.1", ""},
	} {
		expect(t, p, c.url, c.resolved, c.rejection)
	}
}
