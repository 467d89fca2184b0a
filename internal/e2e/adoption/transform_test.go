package adoption_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestATransformedBodyIsSignedAndStaysTheSameOnRetries(t *testing.T) {
	f := newFixture(t)
	const secret, body = "whsec_test_only_do_not_use", `{"ref":9007199254740993,"text":"link.created: sale"}`
	endpoint := f.createEndpoint(`"secret":"` + secret + `","retry_schedule":[0],"transform":"{'text': type + ': ' + data.slug, 'ref': data.id}"`)
	gate := make(chan struct{})
	f.receiver.SetResponder(func(w http.ResponseWriter, _ testutil.Request) {
		select {
		case <-gate:
		case <-t.Context().Done():
		}
		w.WriteHeader(http.StatusBadRequest)
	})
	f.Publish(workspace, "link.created", `{"slug":"sale","id":9007199254740993}`)
	f.receiver.WaitForRequests(1)
	f.Expect(200, "PATCH", endpoint, `{"transform":"{'changed': true}","status":"paused"}`)
	close(gate)
	delivery := f.ListDeliveries(endpoint, "")[0].ID
	getDelivery := func() api.DeliveryDetail {
		return testutil.Call[api.DeliveryDetail](f.Client, "GET", endpoint+"/deliveries/"+delivery, "")
	}
	assert.WaitUntil(t, "the first attempt's record", func() bool { return getDelivery().Attempts == 1 })
	f.Stop()
	f.Start()
	f.Expect(200, "POST", endpoint+"/resume", "")
	f.WaitForDeliveries(endpoint, "failed", 1)
	for _, request := range f.receiver.WaitForRequests(2) {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(request.Header.Get("X-Webhook-Timestamp") + "." + body))
		assert.Equal(t, []string{request.Body, request.Header.Get("X-Webhook-Signature")}, []string{body, fmt.Sprintf("v1=%x", mac.Sum(nil))})
	}
	assert.JSONEqual(t, string(getDelivery().Payload), body)

	f.Expect(202, "POST", endpoint+"/deliveries/"+delivery+"/retry", "")
	assert.Equal(t, f.receiver.WaitForRequests(3)[2].Body, `{"changed":true}`)
}

func TestATransformErrorIsAFailedDeliveryThatCanBeRetried(t *testing.T) {
	f := newFixture(t)
	endpoint := f.createEndpoint(`"transform":"{'ref': data.none}"`)
	f.Publish(workspace, "link.created", `{"id":7}`)
	failed := f.WaitForDeliveries(endpoint, "failed", 1)[0]
	assert.Contains(t, *failed.LastError, "the transform failed", "lacks")
	assert.Equal(t, []int{failed.Attempts, len(f.receiver.Requests())}, []int{0, 0})

	f.Expect(200, "PATCH", endpoint, `{"transform":"{'ref': data.id}"}`)
	f.Expect(202, "POST", endpoint+"/deliveries/"+failed.ID+"/retry", "")
	assert.Equal(t, f.receiver.WaitForRequests(1)[0].Body, `{"ref":7}`)
	f.ExpectJSON(200, "POST", endpoint+"/test", "", `{"delivered":true}`)
	f.ExpectJSON(422, "POST", workspace+"/webhooks", fmt.Sprintf(`{"kind":"slack","url":"%s/services/T1/B1/x","events":["*"],"transform":"1"}`, f.receiver.URL), `{"field":"transform"}`)
}
