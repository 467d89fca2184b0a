package attempt_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/consumers/attempt"
	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/encryption"
	"github.com/hooklog/hooklog/schemas/record"
)

const (
	secret   = "whsec_test_only_do_not_use"
	tokenURL = "https://auth.example.com/token"
)

type posterFunc func(httpclient.Request) domain.Response

func (f posterFunc) Post(r httpclient.Request) domain.Response { return f(r) }

func newFactory(respond func(url string, r httpclient.Request) domain.Response) *attempt.Factory {
	return &attempt.Factory{
		Keyring: assert.Must(encryption.NewKeyring(strings.Repeat("ab", 32))), Schemes: assert.Must(signing.NewSet("", nil)), Schedule: []int{300, 900},
		Network: destination.Network{NewPoster: func(url string, _ httpclient.TLS) (destination.Poster, error) {
			return posterFunc(func(r httpclient.Request) domain.Response { return respond(url, r) }), nil
		}},
	}
}

func newEndpoint(f *attempt.Factory, kind string, secrets domain.EndpointSecrets) *domain.Endpoint {
	secrets.URL = "https://receiver.example.com"
	e := &domain.Endpoint{ID: 7, Workspace: 42, Kind: kind, Firehose: kind != domain.KindEvent}
	if e.Signed() {
		e.Scheme, secrets.Secret = "elido", secret
	}
	e.EncryptedSecrets = assert.Must(encryption.EncryptJSON(f.Keyring, encryption.Endpoint, secrets))
	return e
}

func newItems(count int) (items []destination.DeliveryItem) {
	for i := range count {
		e := domain.Event{ID: "e", Workspace: 42, Type: "link.created", Time: time.Unix(1789000000, 0), Data: []byte("{}")}
		items = append(items, destination.DeliveryItem{
			Delivery: domain.NewDelivery(domain.DeliveryID(i+1), 42, 7, 1, e, time.Now()), Event: &record.Event{Event: e, Envelope: e.Envelope()},
		})
	}
	return items
}

func TestReportHoldsTheExchangeWithoutSecrets(t *testing.T) {
	var sent httpclient.Request
	f := newFactory(func(_ string, r httpclient.Request) domain.Response {
		sent = r
		return domain.Response{Status: 500, Body: []byte("key=" + r.Headers.Get("X-Key"))}
	})
	e := newEndpoint(f, domain.KindEvent, domain.EndpointSecrets{Headers: domain.Headers{{Name: "X-Key", Value: "gateway-key"}}})
	items := newItems(1)
	_, reports := assert.Must(f.NewExecutor(e, nil)).Execute(t.Context(), items)

	stored := assert.Must(record.DecodeAttempt(reports[0].Record))
	assert.Equal(t, stored.Result, domain.Failure)
	assert.Equal(t, stored.Status, 500)
	assert.Equal(t, stored.Request.Get("X-Key"), domain.Mask)
	assert.Equal(t, stored.Request.Get("X-Elido-Signature"), sent.Headers.Get("X-Elido-Signature"))
	response := assert.Must(record.DecodeResponse(assert.Must(f.Keyring.Decrypt(encryption.Response, stored.EncryptedResponse))))
	assert.Equal(t, string(response.Body), "key="+domain.Mask)
	assert.Equal(t, f.Renderer(e)(&items[0].Delivery, items[0].Event), sent.Body, "rendered payload")
}

func TestBatchHasAReportForEachItemAndStoresNoResponse(t *testing.T) {
	f := newFactory(func(string, httpclient.Request) domain.Response {
		return domain.Response{Status: 400, Body: []byte(`{"code":6,"invalid-event-number":2}`)}
	})
	e := newEndpoint(f, "splunk", domain.EndpointSecrets{Config: []byte(`{"token":"t"}`)})
	_, reports := assert.Must(f.NewExecutor(e, nil)).Execute(t.Context(), newItems(3))
	for i, expected := range []domain.Result{domain.Failure, domain.Failure, domain.Rejection} {
		stored := assert.Must(record.DecodeAttempt(reports[i].Record))
		assert.Equal(t, reports[i].Delivery, domain.DeliveryID(i+1))
		assert.Equal(t, stored.Result, expected, "item", i)
		assert.Equal(t, len(stored.EncryptedResponse), 0)
	}
}

func TestOAuth2TokenLastsUntilTheConnectionSettingsChange(t *testing.T) {
	tokenCount := 0
	f := newFactory(func(url string, _ httpclient.Request) domain.Response {
		if url == tokenURL {
			tokenCount++
		}
		return domain.Response{Status: 200, Body: []byte(`{"access_token":"a-token"}`)}
	})
	var connection *attempt.Connection
	for _, revision := range []struct {
		clientID           string
		lastTest           *domain.TestResult
		expectedTokenCount int
	}{{"a", nil, 1}, {"a", &domain.TestResult{Status: 500}, 1}, {"b", nil, 2}} {
		e := newEndpoint(f, domain.KindEvent, domain.EndpointSecrets{Auth: domain.Auth{OAuth2: &domain.OAuth2{TokenURL: tokenURL, ClientID: revision.clientID}}})
		e.LastTest = revision.lastTest
		x := assert.Must(f.NewExecutor(e, connection))
		x.Execute(t.Context(), newItems(1))
		assert.Equal(t, tokenCount, revision.expectedTokenCount, "token requests")
		connection = x.Connection
	}
}

func TestOnlyEqualResponsesShareACiphertext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var body string
		f := newFactory(func(string, httpclient.Request) domain.Response {
			return domain.Response{Status: 200, Body: []byte(body)}
		})
		x := assert.Must(f.NewExecutor(newEndpoint(f, domain.KindEvent, domain.EndpointSecrets{}), nil))
		recordResponse := func(responseBody string) (ciphertext string) {
			body = responseBody
			_, reports := x.Execute(t.Context(), newItems(1))
			encrypted := assert.Must(record.DecodeAttempt(reports[0].Record)).EncryptedResponse
			assert.Equal(t, string(assert.Must(record.DecodeResponse(assert.Must(f.Keyring.Decrypt(encryption.Response, encrypted)))).Body), body)
			return string(encrypted)
		}
		assert.Equal(t, recordResponse("first"), recordResponse("first"))
		second := recordResponse("other")
		time.Sleep(time.Second)
		assert.True(t, recordResponse("other") != second, "a ciphertext was reused after a second, when the key may have changed")
	})
}
