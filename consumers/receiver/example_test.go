package receiver_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/receiver"
)

const (
	exampleBody      = `{"type":"link.created","workspace_id":42}`
	exampleSignature = "v1=b9369aa411a8b7ce705bcd5bba112dea9d72d2e787aa88959ff62f33942d1a15"
)

func exampleTime() time.Time { return time.Unix(1789000000, 0) }

func ExampleReceiver_Middleware() {
	webhooks, err := receiver.New(receiver.Config{
		Secrets: []string{"whsec_test_only_do_not_use"},
		Now:     exampleTime, // leave out on a real server
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := webhooks.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delivery, _ := receiver.FromContext(r.Context())
		fmt.Println("handling", delivery.Type)
		w.WriteHeader(http.StatusNoContent)
	}))

	for _, body := range []string{exampleBody, exampleBody, `{"type":"forged"}`} {
		r := httptest.NewRequest("POST", "/webhooks", strings.NewReader(body))
		r.Header.Set("X-Webhook-Timestamp", "1789000000")
		r.Header.Set("X-Webhook-Signature", exampleSignature)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// handling link.created
	// 204
	// 200
	// 401
}

func ExampleReceiver_Verify() {
	webhooks, err := receiver.New(receiver.Config{
		Scheme:  "stripe",
		Secrets: []string{"whsec_test_only_do_not_use"},
		Now:     exampleTime, // leave out on a real server
	})
	if err != nil {
		log.Fatal(err)
	}
	header := http.Header{"Stripe-Signature": {"t=1789000000," + exampleSignature}}
	delivery, err := webhooks.Verify(header, []byte(exampleBody))
	fmt.Println(delivery.Type, err)
	// Output: link.created <nil>
}
