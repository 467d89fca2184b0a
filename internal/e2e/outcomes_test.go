package e2e

import (
	"context"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

// These tests use real sockets on both logs. Those of consumers/endpoint check
// the same behaviour at full size, and its timing, on the fake clock.

func sumAttempts(rows []api.Delivery) (count int) {
	for _, d := range rows {
		count += d.Attempts
	}
	return count
}

func TestTheDeliveryLogRecordsWhatHappened(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		receiver.SetStatus(http.StatusBadGateway)
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL, `"retry_schedule":[0,0,0]`)
		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 200, "{}"))
		assert.WaitUntil(t, "the circuit to open", func() bool { return testutil.Call[api.Webhook](s.Client, "GET", hook, "").Health == "failing" })
		receiver.SetStatus(http.StatusOK)
		s.WaitUntilDrained(hook)
		assert.Equal(t, len(s.ListDeliveries(hook, "?status=failed")), 0, "failed deliveries")
		assert.Equal(t, sumAttempts(listAllDeliveries(s.Client, hook)), len(receiver.Requests()), "attempts recorded and requests")
	})
}

func TestRejectionsKeepTheCircuitClosed(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
			if strings.HasPrefix(r.Event().ID, "invalid") {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL, "")
		s.Expect(202, "POST", w+"/events/batch", buildBatch("invalid", 300, "{}")+buildBatch("valid", 20, "{}"))
		s.WaitForDeliveries(hook, "delivered", 20)
		receiver.WaitForRequests(320)
	})
}

func TestThrottledRequestsUseNoAttempt(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
			if r.Number > 50 && r.Number <= 55 {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, receiver.URL, "")
		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 80, "{}"))
		assert.Equal(t, sumAttempts(s.WaitForDeliveries(hook, "delivered", 80)), 80, "attempts")
		assert.Equal(t, len(receiver.Requests()), 85, "requests")
	})
}

func TestLackOfDescriptorsUsesNoAttempt(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		var dialCount atomic.Int64
		s := testutil.StartServer(t, log, func(c *node.Config) {
			c.Seams.Sender.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				if dialCount.Add(1) <= 2*domain.FailingAfter {
					return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("socket", syscall.EMFILE)}
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}
		})
		w := s.CreateWorkspace("")
		hook, _ := s.CreateWebhook(w, testutil.NewReceiver(t).URL, `"scheme":"linkharbor"`)
		s.Expect(202, "POST", w+"/events/batch", buildBatch("e", 30, "{}"))
		assert.Equal(t, sumAttempts(s.WaitForDeliveries(hook, "delivered", 30)), 30, "attempts")
	})
}
