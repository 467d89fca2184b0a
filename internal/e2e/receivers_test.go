package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestReceiverResponses(t *testing.T) {
	s, elsewhere := testutil.StartServer(t), testutil.NewReceiver(t)
	status := func(code int) func(http.ResponseWriter) { return func(w http.ResponseWriter) { w.WriteHeader(code) } }
	for _, c := range []struct {
		name     string
		response func(http.ResponseWriter)
		status   string
		attempts int
	}{
		{"201", status(201), "delivered", 1},
		{"202", status(202), "delivered", 1},
		{"204", status(204), "delivered", 1},
		{"HTML", func(w http.ResponseWriter) { fmt.Fprint(w, "<html>error</html>") }, "delivered", 1},
		{"endless body", func(w http.ResponseWriter) {
			for i, err := 0, error(nil); err == nil && i < 1<<14; i++ {
				_, err = w.Write(make([]byte, 64<<10))
			}
		}, "delivered", 1},
		{"redirect", func(w http.ResponseWriter) {
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(http.StatusMovedPermanently)
		}, "failed", 3},
		{"always 403", status(403), "failed", 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			client, receiver := &testutil.Client{T: t, URL: s.URL, Token: s.Token}, testutil.NewReceiver(t)
			receiver.SetResponder(func(w http.ResponseWriter, _ testutil.Request) { c.response(w) })
			w := client.CreateWorkspace("")
			hook, _ := client.CreateWebhook(w, receiver.URL, `"retry_schedule":[0,0]`)
			client.Publish(w, "link.created", "{}")
			d := testutil.Call[api.DeliveryDetail](client, "GET", hook+"/deliveries/"+client.WaitForDeliveries(hook, c.status, 1)[0].ID, "")
			if d.Attempts != c.attempts || len(d.History) != c.attempts || len(receiver.Requests()) != c.attempts {
				t.Errorf("%d requests, logged as %+v", len(receiver.Requests()), d)
			}
			if body := *d.History[0].ResponseBody; len(body) > domain.MaxResponseExcerpt {
				t.Errorf("%d bytes of the response were kept", len(body))
			}
		})
	}
	if len(elsewhere.Requests()) > 0 {
		t.Error("a redirect was followed")
	}
}

func TestNamesAreCheckedWhenDialled(t *testing.T) {
	receiver := testutil.NewReceiver(t)
	var address atomic.Value
	var lookups, strayDials atomic.Int64
	address.Store("93.184.215.14")
	s := testutil.StartServer(t, func(c *node.Config) {
		c.Seams.Sender.Resolver = testutil.Resolver(func(host string) (netip.Addr, error) {
			if host != "flaky.example.com" {
				return netip.ParseAddr(address.Load().(string))
			} else if lookups.Add(1) == 2 { // the first is on saving
				return netip.Addr{}, &net.DNSError{Err: "server misbehaving", IsTemporary: true}
			}
			return netip.ParseAddr("127.0.0.1")
		})
		c.Seams.Sender.Dial = func(ctx context.Context, network, to string) (net.Conn, error) {
			if "http://"+to != receiver.URL {
				strayDials.Add(1)
				return nil, errors.New("the stub dials only the receiver")
			}
			return new(net.Dialer).DialContext(ctx, network, to)
		}
	})
	w := s.CreateWorkspace("")
	moved, _ := s.CreateWebhook(w, "https://moved.example.com/", `"retry_schedule":[]`)
	flaky, _ := s.CreateWebhook(w, strings.Replace(receiver.URL, "127.0.0.1", "flaky.example.com", 1), `"retry_schedule":[0]`)
	address.Store("10.0.0.7")
	s.Publish(w, "link.created", "{}")

	if reason := *s.WaitForDeliveries(moved, "failed", 1)[0].LastError; !strings.Contains(reason, "allow-network") || strayDials.Load() > 0 {
		t.Errorf("%d connections; the log says %q", strayDials.Load(), reason)
	}
	d := testutil.Call[api.DeliveryDetail](s.Client, "GET", flaky+"/deliveries/"+s.WaitForDeliveries(flaky, "delivered", 1)[0].ID, "")
	if len(d.History) != 2 || d.History[0].Error == nil {
		t.Errorf("the failed look-up is not in the log: %+v", d.History)
	}
}

func TestRetriesKeepToTheirSchedule(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		response domain.Response
		waits    []time.Duration
	}{
		"default": {"", domain.Response{Status: 500}, []time.Duration{300 * time.Second, 900 * time.Second}},
		"days":    {`"retry_schedule":[172800]`, domain.Response{Error: "refused"}, []time.Duration{48 * time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Partitions, c.ClickWindow = 1, time.Hour })
				b.SetResponder(func(testutil.Request) domain.Response { return c.response })
				w := b.CreateWorkspace("")
				hook, _ := b.CreateWebhook(w, "https://receiver.example.com/", c.settings)
				b.Publish(w, "link.created", "{}")
				for _, wait := range c.waits {
					time.Sleep(wait / 2)
					b.Rebuild()
					time.Sleep(wait)
				}
				got := b.Requests()
				if len(got) != len(c.waits)+1 {
					t.Fatalf("%d attempts", len(got))
				}
				for i, wait := range c.waits {
					if gap := got[i+1].At.Sub(got[i].At); gap < wait || gap > wait+wait/10+time.Second {
						t.Errorf("attempt %d came after %v, expected %v", i+2, gap, wait)
					}
				}
				b.ExpectJSON(200, "GET", hook+"/dead-letters", "", fmt.Sprintf(`{"dead_letters":[{"id":%q}]}`, got[0].DeliveryID()))
				b.ExpectJSON(200, "GET", hook, "", `{"status":"active"}`)
			})
		})
	}
}

func TestADeletedEndpointsQueueIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := testutil.NewFakeClockNode(t, func(c *node.Config) { c.Partitions = 1 })
		w := b.CreateWorkspace("")
		hook, _ := b.CreateWebhook(w, "https://receiver.example.com/", `"status":"paused"`)
		b.Expect(202, "POST", w+"/events/batch", buildBatch("e", 700, "{}"))
		b.Expect(204, "DELETE", hook, "")
		time.Sleep(26 * time.Hour)
		b.Expect(404, "POST", hook+"/restore", "")
		b.ExpectJSON(200, "GET", "/v1/status", "", `{"partitions":[{"pending":0}]}`)
		if n := len(b.Requests()); n > 0 {
			t.Errorf("%d requests", n)
		}
	})
}
