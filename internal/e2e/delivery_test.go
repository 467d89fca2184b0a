package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/schemas/api"
)

func isSignedWith(r testutil.Request, secret string) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s.%s", r.Header.Get("X-Webhook-Timestamp"), r.Body)
	return r.Header.Get("X-Elido-Signature") == fmt.Sprintf("v1=%x", mac.Sum(nil))
}

func TestAnEventIsSignedRetriedAndLogged(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		s, receiver := testutil.StartServer(t, log), testutil.NewReceiver(t)
		receiver.SetResponder(func(w http.ResponseWriter, r testutil.Request) {
			if r.Number == 1 {
				http.Error(w, "not now", http.StatusInternalServerError)
			}
		})
		w := s.CreateWorkspace(`"id":42`)
		hook, made := s.CreateWebhook(w, receiver.URL+"/h?a=1&b=2", `"retry_schedule":[1]`)
		const data = `{"z":1,"a":9007199254740993, "c":1.10,"t":"a\u0000b","e":"😱한"}`
		event := `{"type":"link.created","id":"e1","timestamp":"2026-09-22T11:42:11+02:00","data":` + data[:len(data)-1] + `,"password":"hunter2"}}`
		s.ExpectJSON(202, "POST", w+"/events", event, `{"id":"e1"}`)
		s.ExpectJSON(202, "POST", w+"/events", strings.Replace(event, `"z":1`, `"z":2`, 1), `{"id":"e1"}`)

		row := s.WaitForDeliveries(hook, "delivered", 1)[0]
		s.Expect(202, "POST", hook+"/deliveries/"+row.ID+"/retry", "")
		s.Expect(202, "POST", hook+"/replays", `{"since":"2020-01-01T00:00:00Z"}`)
		s.WaitForDeliveries(hook, "delivered", 2)

		got := receiver.Requests()
		expected := `{"type":"link.created","workspace_id":42,"timestamp":"2026-09-22T09:42:11Z","data":` + data + `,"id":"e1"}`
		sameID := 0
		for _, r := range got {
			if r.Body != expected || r.URI != "/h?a=1&b=2" || !isSignedWith(r, made.Secret) {
				t.Errorf("request %d: %s %v\n%s", r.Number, r.URI, r.Header, r.Body)
			}
			if r.DeliveryID() == row.ID {
				sameID++
			}
		}
		if len(got) != 4 || sameID != 3 || row.Attempts != 2 {
			t.Fatalf("%d requests, %d under the first id, after %d attempts", len(got), sameID, row.Attempts)
		}
		if got[0].Header.Get("X-Webhook-Timestamp") == got[1].Header.Get("X-Webhook-Timestamp") {
			t.Error("the retry was not signed afresh")
		}
		detail := testutil.Call[api.DeliveryDetail](s.Client, "GET", hook+"/deliveries/"+row.ID, "")
		if len(detail.History) != 3 || *detail.History[0].ResponseBody != "not now\n" || *detail.Body != expected || detail.Attempts != 1 {
			t.Errorf("the log has %+v", detail)
		}
		s.ExpectJSON(200, "GET", w+"/events/e1", "", `{"duplicates_dropped":1,"verdicts":[{"verdict":"delivered"}]}`)
		s.Expect(200, "GET", w+"/events?types=link.*", "", expected[:len(expected)-1]+`,"scrubbed":[`) // byte for byte
	})
}
